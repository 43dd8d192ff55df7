// SPDX-License-Identifier: GPL-2.0
/* The RDMA device itself. */
#include <linux/delay.h>
#include "standin.h"

struct context {
	struct ib_ucontext ib;
};

static int query_device(struct ib_device *ib, struct ib_device_attr *attr, struct ib_udata *udata)
{
	attr->sys_image_guid = ib->node_guid;
	return 0;
}

static int query_port(struct ib_device *ib, port_t port, struct ib_port_attr *attr)
{
	bool down = to_adapter(ib)->spec.down;

	attr->state = down ? IB_PORT_DOWN : IB_PORT_ACTIVE;
	attr->phys_state = down ? IB_PORT_PHYS_STATE_DISABLED : IB_PORT_PHYS_STATE_LINK_UP;
	attr->max_mtu = attr->active_mtu = IB_MTU_1024;
	attr->active_width = IB_WIDTH_4X;
	attr->active_speed = IB_SPEED_EDR;
	attr->gid_tbl_len = to_adapter(ib)->spec.infiniband ? 8 : 255;
	attr->pkey_tbl_len = 1;
	attr->ip_gids = !to_adapter(ib)->spec.infiniband;
	return 0;
}

static int get_port_immutable(struct ib_device *ib, port_t port, struct ib_port_immutable *fixed)
{
	struct ib_port_attr attr = {};

	query_port(ib, port, &attr);
	fixed->gid_tbl_len = attr.gid_tbl_len;
	fixed->pkey_tbl_len = attr.pkey_tbl_len;
	fixed->core_cap_flags = RDMA_CORE_CAP_IB_CM;
	if (to_adapter(ib)->spec.infiniband)
		fixed->core_cap_flags |= RDMA_CORE_CAP_PROT_IB;
	else
		fixed->core_cap_flags |= RDMA_CORE_CAP_PROT_ROCE | RDMA_CORE_CAP_PROT_ROCE_UDP_ENCAP;
	/* The core has just cleared this for want of queues; rdma_cm ignores a device without it. */
	ib->kverbs_provider = true;
	return 0;
}

static enum rdma_link_layer get_link_layer(struct ib_device *ib, port_t port)
{
	return to_adapter(ib)->spec.infiniband ? IB_LINK_LAYER_INFINIBAND : IB_LINK_LAYER_ETHERNET;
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

static int change_gid(const struct ib_gid_attr *attr, void **context)
{
	return 0;
}

static int alloc_context(struct ib_ucontext *context, struct ib_udata *udata)
{
	return 0;
}

static void forget_context(struct ib_ucontext *context)
{
}

/* Runs after a device has become visible, and before uverbs and rdma_cm are told of it. */
static int enable(struct ib_device *ib)
{
	if (to_adapter(ib)->spec.slow)
		msleep(700);
	return 0;
}

static const struct ib_device_ops base_ops = {
	.owner = THIS_MODULE,
	.driver_id = RDMA_DRIVER_UNKNOWN,
	.uverbs_abi_ver = 1,
	.enable_driver = enable,
	.query_device = query_device,
	.query_port = query_port,
	.query_gid = query_gid,
	.query_pkey = query_pkey,
	.get_port_immutable = get_port_immutable,
	.get_link_layer = get_link_layer,
	.add_gid = change_gid,
	.del_gid = change_gid,
};

static const struct ib_device_ops verbs_ops = {
	.alloc_ucontext = alloc_context,
	.dealloc_ucontext = forget_context,
	INIT_RDMA_OBJ_SIZE(ib_ucontext, context, ib),
};

struct adapter *adapter_create(const struct spec *spec, struct device *parent)
{
	static u32 serial;
	struct adapter *adapter = ib_alloc_device(adapter, ib);
	struct ib_device *ib;
	int err;

	if (!adapter)
		return ERR_PTR(-ENOMEM);
	adapter->spec = *spec;
	adapter->parent = parent;
	adapter->serial = ++serial;
	ib = &adapter->ib;
	ib->dev.parent = parent;
	ib->node_type = RDMA_NODE_IB_CA;
	ib->node_guid = spec->zero_guid ? 0 : port_guid(adapter, 0);
	ib->phys_port_cnt = spec->ports;
	ib->num_comp_vectors = 1;
	ib_set_device_ops(ib, &base_ops);
	ib_set_device_ops(ib, &counter_ops);
	if (!spec->smi)
		ib_set_device_ops(ib, &verbs_ops);
#if HAS_SUB_DEVICES
	if (spec->smi)
		ib->type = RDMA_DEVICE_TYPE_SMI;
#endif
	if (!spec->immovable)
		ib->ops.disassociate_ucontext = forget_context;

	err = spec->infiniband ? 0 : netdevs_create(adapter);
	if (!err)
		err = ib_register_device(ib, spec->name, NULL);
	if (err) {
		netdevs_destroy(adapter);
		ib_dealloc_device(ib);
		return ERR_PTR(err);
	}
	WARN_ON(!spec->no_tc && traffic_class_create(adapter));
	return adapter;
}

void adapter_destroy(struct adapter *adapter)
{
	traffic_class_destroy(adapter);
	ib_unregister_device(&adapter->ib);
	netdevs_destroy(adapter);
	ib_dealloc_device(&adapter->ib);
}

static bool has_ipoib(struct ib_device *ib)
{
	return ib->ops.query_port == query_port && to_adapter(ib)->spec.infiniband;
}

/* Runs whenever a device appears, and so after each move. IPoIB remakes its interface here. */
static int device_came(struct ib_device *ib)
{
	if (ib->ops.driver_id == RDMA_DRIVER_RXE)
		ib->ops.disassociate_ucontext = forget_context; /* lets Soft-RoCE move */
	return has_ipoib(ib) ? netdevs_create(to_adapter(ib)) : 0;
}

static void device_went(struct ib_device *ib, void *data)
{
	if (has_ipoib(ib))
		netdevs_destroy(to_adapter(ib));
}

struct ib_client adapter_client = { .name = "standin", .add = device_came, .remove = device_went };
