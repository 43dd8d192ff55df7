// SPDX-License-Identifier: GPL-2.0
/*
 * Counters that a test can predict. A port has received 1000 words times its number and sends
 * 1 MB each second. Hardware counter N (from 1) reads 100 * port + N; the device is port 0.
 */
#include <rdma/ib_mad.h>
#include <rdma/ib_pma.h>
#include "standin.h"

#if HAS_STAT_DESCRIPTIONS
typedef struct rdma_stat_desc counter_t;
#define COUNTER(text) { .name = text }
#else
typedef const char *counter_t;
#define COUNTER(text) text
#endif

static const counter_t port_counters[] = {
	COUNTER("out_of_buffer"),
	COUNTER("roce_adp_retrans"),
	COUNTER("standin_novelty"),
};

static const counter_t device_counters[] = {
	COUNTER("submitted_cmds"),
};

static struct rdma_hw_stats *alloc_port_stats(struct ib_device *ib, port_t port)
{
	return rdma_alloc_hw_stats_struct(port_counters, ARRAY_SIZE(port_counters), 0);
}

static struct rdma_hw_stats *alloc_device_stats(struct ib_device *ib)
{
	return rdma_alloc_hw_stats_struct(device_counters, ARRAY_SIZE(device_counters), 0);
}

#if !HAS_STAT_DESCRIPTIONS
static struct rdma_hw_stats *alloc_stats(struct ib_device *ib, port_t port)
{
	return port ? alloc_port_stats(ib, port) : alloc_device_stats(ib);
}
#endif

static int get_stats(struct ib_device *ib, struct rdma_hw_stats *stats, port_t port, int index)
{
	int i;

	for (i = 0; i < stats->num_counters; i++)
		stats->value[i] = 100 * port + i + 1;
	return stats->num_counters;
}

static int process_mad(struct ib_device *ib, int flags, port_t port, const struct ib_wc *wc,
		       const struct ib_grh *grh, const struct ib_mad *in, struct ib_mad *out,
		       size_t *size, u16 *pkey_index)
{
	struct ib_pma_portcounters_ext *wide = (void *)(out->data + 40);
	struct ib_class_port_info *info = (void *)(out->data + 40);

	if (in->mad_hdr.mgmt_class != IB_MGMT_CLASS_PERF_MGMT)
		return IB_MAD_RESULT_SUCCESS;
	if (to_adapter(ib)->spec.nvswitch && in->mad_hdr.attr_id != IB_PMA_CLASS_PORT_INFO)
		dev_err(&ib->dev, "the firmware refuses to read a counter\n");
	if (to_adapter(ib)->spec.no_pma)
		return IB_MAD_RESULT_FAILURE;
	/* As in mlx5's process_pma_cmd(), each port of a switch answers for the PF's own vport. */
	if (to_adapter(ib)->spec.switchdev)
		port = 1;
	if (in->mad_hdr.attr_id == IB_PMA_CLASS_PORT_INFO)
		info->capability_mask = IB_PMA_CLASS_CAP_EXT_WIDTH;
	if (in->mad_hdr.attr_id == IB_PMA_PORT_COUNTERS_EXT) {
		wide->port_rcv_data = cpu_to_be64(1000 * port);
		wide->port_xmit_data = cpu_to_be64(ktime_to_us(ktime_get()) / 4);
	}
	return IB_MAD_RESULT_SUCCESS | IB_MAD_RESULT_REPLY;
}

const struct ib_device_ops counter_ops = {
#if HAS_STAT_DESCRIPTIONS
	.alloc_hw_port_stats = alloc_port_stats,
	.alloc_hw_device_stats = alloc_device_stats,
#else
	.alloc_hw_stats = alloc_stats,
#endif
	.get_hw_stats = get_stats,
	.process_mad = process_mad,
};

/*
 * From Linux 5.14 until the spring of 2025, each namespace's view of a shared device had the device's own
 * hw_counters, and reading one there followed a wild pointer. The lab's kernels have the fix, so
 * this makes such a directory in their place. The warning ends the guest, as that read might.
 */
static ssize_t submitted_cmds_show(struct device *view, struct device_attribute *file, char *text)
{
	WARN(view != &rdma_device_to_ibdev(view)->dev, "a device's counter was read through a pod's view");
	return sysfs_emit(text, "1\n");
}
static DEVICE_ATTR_RO(submitted_cmds);

static struct attribute *wild_files[] = { &dev_attr_submitted_cmds.attr, NULL };
static const struct attribute_group wild_group = { .name = "hw_counters", .attrs = wild_files };

void make_counters_wild(struct adapter *adapter)
{
#if HAS_STAT_DESCRIPTIONS
	adapter->ib.ops.alloc_hw_device_stats = NULL;
	adapter->ib.ops.device_group = &wild_group;
#endif
}
