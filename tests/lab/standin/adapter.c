// SPDX-License-Identifier: GPL-2.0
/* The RDMA device itself, and its SMI sub-device. */
#include <linux/delay.h>
#include "standin.h"

struct context {
	struct ib_ucontext ib;
};

static int query_device(struct ib_device *ib, struct ib_device_attr *attr, struct ib_udata *udata)
{
	attr->sys_image_guid = ib->node_guid;
	attr->max_send_sge = attr->max_recv_sge = 4;
#if HAS_KERNEL_CAP_FLAGS
	attr->kernel_cap_flags = IBK_LOCAL_DMA_LKEY;
#else
	attr->device_cap_flags = IB_DEVICE_LOCAL_DMA_LKEY;
#endif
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
	pace_addition(to_adapter(ib));
	return 0;
}

static const struct ib_device_ops base_ops = {
	.owner = THIS_MODULE,
	.driver_id = RDMA_DRIVER_UNKNOWN,
	.uverbs_abi_ver = 1,
	.enable_driver = enable,
	.query_device = query_device,
	.alloc_ucontext = alloc_context,
	.dealloc_ucontext = forget_context,
	INIT_RDMA_OBJ_SIZE(ib_ucontext, context, ib),
};

static struct adapter *adapter_alloc(const struct spec *spec, struct device *parent, u32 serial)
{
	struct adapter *adapter = ib_alloc_device(adapter, ib);
	struct ib_device *ib;

	if (!adapter)
		return NULL;
	adapter->spec = *spec;
	adapter->parent = parent;
	adapter->serial = serial;

	ib = &adapter->ib;
	ib->dev.parent = parent;
	ib->node_type = spec->iwarp ? RDMA_NODE_RNIC : RDMA_NODE_IB_CA;
	ib->node_guid = spec->zero_guid ? 0 : port_guid(adapter, 0);
	if (spec->ones_guid)
		ib->node_guid = cpu_to_be64(U64_MAX);
	ib->phys_port_cnt = spec->ports;
	ib->num_comp_vectors = 1;
	ib_set_device_ops(ib, &base_ops);
	ib_set_device_ops(ib, &port_ops);
	ib_set_device_ops(ib, &queue_ops);
	ib_set_device_ops(ib, &counter_ops);
	if (!spec->immovable && !spec->efa)
		ib->ops.disassociate_ucontext = forget_context;
	if (spec->no_verbs)
		ib->ops.alloc_ucontext = NULL;
	if (spec->no_query_qp)
		ib->ops.query_qp = NULL;
	if (spec->wild_counters)
		make_counters_wild(adapter);
	return adapter;
}

#if HAS_SUB_DEVICES
/* As in mlx5_ib_add_sub_dev(): it starts on the host, on the same function, with a port per plane. */
static struct ib_device *add_sub_device(struct ib_device *ib, enum rdma_nl_dev_type type,
					const char *name)
{
	struct adapter *owner = to_adapter(ib), *sub;
	struct spec spec = { .infiniband = 1, .ports = MAX_PORTS };
	int err;

	sub = adapter_alloc(&spec, owner->parent, owner->serial);
	if (!sub)
		return ERR_PTR(-ENOMEM);
	sub->ib.type = type;
	err = ib_register_device(&sub->ib, name, NULL);
	if (err) {
		ib_dealloc_device(&sub->ib);
		return ERR_PTR(err);
	}
	return &sub->ib;
}

static void del_sub_device(struct ib_device *sub)
{
	ib_unregister_device(sub);
	ib_dealloc_device(sub);
}
#endif

struct adapter *adapter_create(const struct spec *spec, struct device *parent)
{
	static u32 serial;
	struct adapter *adapter = adapter_alloc(spec, parent, ++serial);
	int err;

	if (!adapter)
		return ERR_PTR(-ENOMEM);
#if HAS_SUB_DEVICES
	if (spec->infiniband) {
		adapter->ib.ops.add_sub_dev = add_sub_device;
		adapter->ib.ops.del_sub_dev = del_sub_device;
	}
#endif

	err = netdevs_create(adapter);
	if (!err)
		err = ib_register_device(&adapter->ib, spec->name, NULL);
	if (err) {
		netdevs_destroy(adapter);
		ib_dealloc_device(&adapter->ib);
		return ERR_PTR(err);
	}
	WARN_ON(!spec->no_tc && traffic_class_create(adapter));
	WARN_ON((spec->driver_qp || spec->rss_qp) && driver_qp_create(adapter));
	WARN_ON(spec->vpd[0] && vpd_create(adapter));
	WARN_ON(spec->stalls && stall_create(adapter));
	return adapter;
}

void adapter_destroy(struct adapter *adapter)
{
	stall_destroy(adapter);
	vpd_destroy(adapter);
	driver_qp_destroy(adapter);
	traffic_class_destroy(adapter);
	ib_unregister_device(&adapter->ib);
	netdevs_destroy(adapter);
	ib_dealloc_device(&adapter->ib);
}

/* Lets Soft-RoCE move on the kernels where it cannot by itself. */
static int device_came(struct ib_device *ib)
{
	if (ib->ops.driver_id == RDMA_DRIVER_RXE && !ib->ops.disassociate_ucontext)
		ib->ops.disassociate_ucontext = forget_context;
	return 0;
}

/* Runs in the middle of each move, while the device counts as not registered. */
static void device_went(struct ib_device *ib, void *data)
{
	stall_this_move(ib);
	if (ib->ops.query_device != query_device)
		return;
	if (to_adapter(ib)->spec.slow_gids)
		msleep(300);
	pace_removal(to_adapter(ib));
}

struct ib_client adapter_client = { .name = "standin", .add = device_came, .remove = device_went };
