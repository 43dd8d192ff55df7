// SPDX-License-Identifier: GPL-2.0
/*
 * Makes and removes adapters on request:
 *   echo pci=0000:00:10.0 netdev=vf0 > /sys/module/standin/parameters/add
 *   echo 0000:00:10.0 > /sys/module/standin/parameters/remove     (its parent, or "all")
 * The kernel serialises writes to a module's parameters.
 */
#include <linux/module.h>
#include "standin.h"

static LIST_HEAD(adapters);

#define TEXT(key) (!strcmp(word, #key) && strscpy(spec->key, value, sizeof(spec->key)) > 0)
#define NUMBER(key) (!strcmp(word, #key) && !kstrtoint(value, 10, &spec->key))

static int parse(char *line, struct spec *spec)
{
	char *word, *value;

	for (line = strim(line); (value = strsep(&line, " "));) {
		word = strsep(&value, "=");
		if (!*word)
			continue;
		if (!value)
			value = "1";
		if (!(TEXT(name) || TEXT(pci) || TEXT(pf) || TEXT(netdev) || NUMBER(sf) ||
		      NUMBER(ports) || NUMBER(infiniband) || NUMBER(switchdev) || NUMBER(efa) || NUMBER(immovable) ||
		      NUMBER(zero_guid) || NUMBER(no_tc) || NUMBER(no_pma) || NUMBER(no_query_qp) ||
		      NUMBER(driver_qp) || NUMBER(slow) || NUMBER(slow_gids) || NUMBER(stalls) ||
		      NUMBER(orphan) || NUMBER(managed) || NUMBER(nvswitch) || TEXT(vpd) || NUMBER(rss_qp) ||
		      NUMBER(ones_guid) || NUMBER(no_verbs) || NUMBER(no_carrier) || NUMBER(deaf_tc) ||
		      NUMBER(sticky_tc) || NUMBER(link_ms) || NUMBER(wild_counters) ||
		      NUMBER(iwarp) || NUMBER(no_roce)))
			return -EINVAL;
	}
	if (spec->netdev[0] && (spec->infiniband || spec->efa))
		return -EINVAL;
	return spec->ports >= 1 && spec->ports <= MAX_PORTS ? 0 : -EINVAL;
}

static int add(const char *request, const struct kernel_param *param)
{
	struct spec spec = { .name = "mlx5_%d", .sf = -1, .ports = 1 };
	struct adapter *adapter;
	struct device *parent;
	char line[256];

	if (strscpy(line, request, sizeof(line)) < 0 || parse(line, &spec))
		return -EINVAL;
	parent = parent_get(&spec);
	if (!parent)
		return -ENODEV;
	adapter = adapter_create(&spec, parent);
	if (IS_ERR(adapter)) {
		parent_put(parent);
		return PTR_ERR(adapter);
	}
	list_add(&adapter->link, &adapters);
	return 0;
}

static int remove(const char *name, const struct kernel_param *param)
{
	bool all = sysfs_streq(name, "all"), found = all;
	struct adapter *adapter, *next;

	list_for_each_entry_safe(adapter, next, &adapters, link) {
		struct device *parent = adapter->parent;

		if (!all && !sysfs_streq(name, dev_name(parent)))
			continue;
		list_del(&adapter->link);
		adapter_destroy(adapter);
		parent_put(parent);
		found = true;
	}
	return found ? 0 : -ENODEV;
}

module_param_call(add, add, NULL, NULL, 0200);
module_param_call(remove, remove, NULL, NULL, 0200);

/* No exit function: Soft-RoCE devices keep a pointer into this module. */
static int __init standin_init(void)
{
	return ib_register_client(&adapter_client);
}
module_init(standin_init);

MODULE_DESCRIPTION("Stand-in RDMA adapter for the rdma-cni lab");
MODULE_LICENSE("GPL");
