// SPDX-License-Identifier: GPL-2.0
/* The ports: their protocol, state and GIDs. */
#include <linux/delay.h>
#include <linux/module.h>
#include <rdma/ib_mad.h>
#include "standin.h"

/* While this is set, no GID is added, as if a move had made the kernel drop the update. */
static bool lose_gids;
module_param(lose_gids, bool, 0600);

static bool is_roce(struct ib_device *ib)
{
	return !to_adapter(ib)->spec.infiniband && !to_adapter(ib)->spec.efa;
}

/* As in mlx5_query_port_roce(), a RoCE port is active only while its interface is. */
static bool is_active(struct ib_device *ib, port_t port)
{
	struct net_device *dev = READ_ONCE(to_adapter(ib)->netdev[port - 1]);

	return !is_roce(ib) || (dev && netif_running(dev) && netif_carrier_ok(dev));
}

static int query_port(struct ib_device *ib, port_t port, struct ib_port_attr *attr)
{
	bool active = is_active(ib, port);

	attr->state = active ? IB_PORT_ACTIVE : IB_PORT_DOWN;
	attr->phys_state = active ? IB_PORT_PHYS_STATE_LINK_UP : IB_PORT_PHYS_STATE_DISABLED;
	attr->max_mtu = attr->active_mtu = is_roce(ib) ? IB_MTU_1024 : IB_MTU_2048;
	attr->active_width = IB_WIDTH_4X;
	attr->active_speed = IB_SPEED_EDR;
	attr->gid_tbl_len = is_roce(ib) ? 255 : 8;
	if (to_adapter(ib)->spec.switchdev || to_adapter(ib)->spec.no_roce)
		attr->gid_tbl_len = 0;
	if (to_adapter(ib)->spec.iwarp)
		attr->gid_tbl_len = 1;
	attr->lid = is_roce(ib) ? 0 : 0x10 + port;
	attr->pkey_tbl_len = 1;
	attr->ip_gids = is_roce(ib);
	attr->port_cap_flags = to_adapter(ib)->port_flags;
	return 0;
}

/* Opening a port's issm file sets a flag here. */
static int modify_port(struct ib_device *ib, port_t port, int mask, struct ib_port_modify *change)
{
	to_adapter(ib)->port_flags |= change->set_port_cap_mask;
	to_adapter(ib)->port_flags &= ~change->clr_port_cap_mask;
	return 0;
}

static u32 capabilities(struct ib_device *ib)
{
#if HAS_SUB_DEVICES
	if (ib->type == RDMA_DEVICE_TYPE_SMI)
		return 0;
#endif
	if (to_adapter(ib)->spec.efa)
		return 0;
	if (to_adapter(ib)->spec.switchdev || to_adapter(ib)->spec.no_roce)
		return RDMA_CORE_PORT_RAW_PACKET;
	if (to_adapter(ib)->spec.iwarp)
		return RDMA_CORE_CAP_PROT_IWARP;
	if (to_adapter(ib)->spec.managed)
		return RDMA_CORE_PORT_IBA_IB;
	if (to_adapter(ib)->spec.infiniband)
		return RDMA_CORE_CAP_IB_CM | RDMA_CORE_CAP_PROT_IB;
	return RDMA_CORE_CAP_IB_CM | RDMA_CORE_CAP_PROT_ROCE | RDMA_CORE_CAP_PROT_ROCE_UDP_ENCAP;
}

static int get_port_immutable(struct ib_device *ib, port_t port, struct ib_port_immutable *fixed)
{
	struct ib_port_attr attr = {};

	query_port(ib, port, &attr);
	fixed->gid_tbl_len = attr.gid_tbl_len;
	fixed->pkey_tbl_len = attr.pkey_tbl_len;
	fixed->core_cap_flags = capabilities(ib);
	fixed->max_mad_size = to_adapter(ib)->spec.managed ? IB_MGMT_MAD_SIZE : 0;
	/* The core has just cleared this for want of memory regions; its clients need it. */
	ib->kverbs_provider = true;
	return 0;
}

static enum rdma_link_layer get_link_layer(struct ib_device *ib, port_t port)
{
	if (to_adapter(ib)->spec.efa)
		return IB_LINK_LAYER_UNSPECIFIED;
	return is_roce(ib) ? IB_LINK_LAYER_ETHERNET : IB_LINK_LAYER_INFINIBAND;
}

static int query_gid(struct ib_device *ib, port_t port, int index, union ib_gid *gid)
{
	gid->global.subnet_prefix = index ? 0 : cpu_to_be64(0xfe80ULL << 48);
	gid->global.interface_id = index ? 0 : port_guid(to_adapter(ib), port);
	return 0;
}

static int query_pkey(struct ib_device *ib, port_t port, u16 index, u16 *pkey)
{
	*pkey = 0xffff;
	return 0;
}

/* On a real adapter each change is a firmware command. */
static int change_gid(const struct ib_gid_attr *attr, void **context)
{
	if (to_adapter(attr->device)->spec.slow_gids)
		msleep(100);
	return 0;
}

static int add_gid(const struct ib_gid_attr *attr, void **context)
{
	return READ_ONCE(lose_gids) ? -ECANCELED : change_gid(attr, context);
}

const struct ib_device_ops port_ops = {
	.query_port = query_port,
	.modify_port = modify_port,
	.query_gid = query_gid,
	.query_pkey = query_pkey,
	.get_port_immutable = get_port_immutable,
	.get_link_layer = get_link_layer,
	.add_gid = add_gid,
	.del_gid = change_gid,
};
