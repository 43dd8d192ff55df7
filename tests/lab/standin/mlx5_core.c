// SPDX-License-Identifier: GPL-2.0
/*
 * Makes the kernel's own RDMA core behave as the one that NVIDIA's driver brings, in each way that is
 * known to matter to us. The lab's flavour "nvidia" loads this. It has the name of the module that
 * tells that driver's version, and it drives nothing.
 *
 *   - A RoCE GID belongs to the network namespace of its interface. To a thread in any other, sysfs
 *     shows the slot as unused, and a queue pair or an address handle cannot start from it.
 *   - An IPoIB interface is made in its device's namespace, on any kernel.
 *   - ib_core is tainted as out of tree.
 */
#include <linux/if_arp.h>
#include <linux/kprobes.h>
#include <linux/module.h>
#include <linux/nsproxy.h>
#include <rdma/ib_cache.h>
#include "compat.h"

#define ARGUMENT(number) regs_get_kernel_argument(registers, number)

static bool is_anothers_gid(struct ib_device *ib, u32 port, int index)
{
	const struct ib_gid_attr *gid = rdma_get_gid_attr(ib, port, index);
	struct net_device *interface;
	bool is_anothers;

	if (IS_ERR(gid))
		return false;
	rcu_read_lock();
	interface = rcu_dereference(gid->ndev);
	is_anothers = interface && !net_eq(dev_net(interface), current->nsproxy->net_ns);
	rcu_read_unlock();
	rdma_put_gid_attr(gid);
	return is_anothers;
}

/* The probed function is one that shows a slot's file, and that file is named after the slot. */
static bool shows_anothers_gid(struct pt_regs *registers)
{
	const struct attribute *file = (void *)ARGUMENT(2);
	int index;

	return !kstrtoint(file->name, 10, &index) &&
	       is_anothers_gid((void *)ARGUMENT(0), ARGUMENT(1), index);
}

static bool starts_at_anothers_gid(struct ib_device *ib, const struct rdma_ah_attr *path)
{
	return path->type == RDMA_AH_ATTR_TYPE_ROCE &&
	       is_anothers_gid(ib, path->port_num, path->grh.sgid_index);
}

static ssize_t show_zeros(struct ib_device *ib, u32 port, void *file, char *text)
{
	return sysfs_emit(text, "%pI6\n", &in6addr_any);
}

static long fail_as_invalid(void)
{
	return -EINVAL;
}

/* This serves as an error pointer too. */
static long fail_as_no_device(void)
{
	return -ENODEV;
}

/* Runs another function in place of the probed one, with the same arguments. */
static int divert(struct pt_regs *registers, void *function)
{
	instruction_pointer_set(registers, (unsigned long)function);
	return 1;
}

static int before_showing_gid(struct kprobe *probe, struct pt_regs *registers)
{
	return shows_anothers_gid(registers) ? divert(registers, show_zeros) : 0;
}

static int before_showing_gid_attribute(struct kprobe *probe, struct pt_regs *registers)
{
	return shows_anothers_gid(registers) ? divert(registers, fail_as_invalid) : 0;
}

static int before_making_address_handle(struct kprobe *probe, struct pt_regs *registers)
{
	const struct ib_pd *domain = (void *)ARGUMENT(0);

	if (starts_at_anothers_gid(domain->device, (void *)ARGUMENT(1)))
		return divert(registers, fail_as_no_device);
	return 0;
}

static int before_modifying_queue_pair(struct kprobe *probe, struct pt_regs *registers)
{
	const struct ib_qp *queue_pair = (void *)ARGUMENT(0);
	const struct ib_qp_attr *change = (void *)ARGUMENT(1);

	if ((ARGUMENT(2) & IB_QP_AV) && starts_at_anothers_gid(queue_pair->device, &change->ah_attr))
		return divert(registers, fail_as_no_device);
	return 0;
}

/* A partition's interface is registered by another function. */
static int before_registering_interface(struct kprobe *probe, struct pt_regs *registers)
{
	struct net_device *interface = (void *)ARGUMENT(0);
	const struct rdma_netdev *ipoib = netdev_priv(interface);

	if (interface->type == ARPHRD_INFINIBAND)
		dev_net_set(interface, read_pnet(&ipoib->hca->coredev.rdma_net));
	return 0;
}

/* A probe without this handler is optimised into one that cannot divert a call. */
static void after(struct kprobe *probe, struct pt_regs *registers, unsigned long flags)
{
}

#define PROBE(function, before) \
	(&(struct kprobe){ .symbol_name = function, .pre_handler = before, .post_handler = after })

static struct kprobe *probes[] = {
	PROBE("ib_core:show_port_gid", before_showing_gid),
	PROBE("ib_core:show_port_gid_attr_ndev", before_showing_gid_attribute),
	PROBE("ib_core:show_port_gid_attr_gid_type", before_showing_gid_attribute),
	PROBE("rdma_create_user_ah", before_making_address_handle),
	PROBE("ib_modify_qp_with_udata", before_modifying_queue_pair),
	PROBE("register_netdev", before_registering_interface),
};

/* The list has each module before those that were loaded earlier, and this one needs ib_core. */
static void taint_ib_core(void)
{
	struct module *module = THIS_MODULE;

	while (strcmp(module->name, "ib_core"))
		module = list_next_entry(module, list);
	set_bit(TAINT_OOT_MODULE, &module->taints);
}

static int __init imitate(void)
{
	/* Before this, the functions that show a slot have other arguments. */
	if (!SINCE(5, 14))
		return -EOPNOTSUPP;

	taint_ib_core();
	return register_kprobes(probes, ARRAY_SIZE(probes));
}
module_init(imitate);

MODULE_DESCRIPTION("Imitates the RDMA core of NVIDIA's driver, for the rdma-cni lab");
MODULE_LICENSE("GPL");
MODULE_VERSION("25.10-1.7.1");
