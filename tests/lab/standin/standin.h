/* SPDX-License-Identifier: GPL-2.0 */
/*
 * A stand-in RDMA adapter for the lab. It behaves as mlx5 does unless an option says otherwise, but
 * it carries no traffic. Everything above it, IPoIB included, is the real kernel.
 */
#include <linux/netdevice.h>
#include <rdma/ib_verbs.h>
#include "compat.h"

#define MAX_PORTS 4

/* What a line written to /sys/module/standin/parameters/add asks for. */
struct spec {
	char name[IB_DEVICE_NAME_MAX];	/* by default the lowest free mlx5_%d */
	char pci[16];		/* parent function */
	char pf[16];		/* the parent is a VF of this function */
	char netdev[IFNAMSIZ];	/* port 1's Ethernet interface; port N adds "pN" */
	int sf;			/* sit on a new auxiliary device standin.sf.N, under the function */
	int ports;
	int infiniband;		/* ib_ipoib makes its interfaces, and it can have an SMI sub-device */
	int managed;		/* an InfiniBand port has umad and issm files, as a subnet manager needs */
	int nvswitch;		/* reading a counter fills the kernel's log */
	char vpd[16];		/* a field in the function's vital product data */
	int switchdev;		/* a PF with a port for its own vport, for each VF's, and last its uplink */
	int efa;		/* its ports have no protocol, and it cannot move */
	int iwarp;		/* an RNIC, whose GID is its MAC address */
	int no_roce;		/* as with enable_roce=false, its Ethernet ports have no GID table */
	int immovable;
	int zero_guid;
	int ones_guid;
	int no_verbs;		/* it has no uverbsN */
	int no_carrier;		/* its interfaces have no cable */
	int link_ms;		/* a link comes this long after its interface is brought up */
	int no_tc;
	int deaf_tc;		/* its traffic class takes a value, and ignores it */
	int sticky_tc;		/* its traffic class ignores only the value that unsets it */
	int no_pma;		/* counters/ cannot be read */
	int no_query_qp;	/* as with mana, its queue pairs cannot be listed */
	int driver_qp;		/* it has a queue pair of its own type */
	int rss_qp;		/* it has a queue pair that cannot be queried */
	int slow;		/* after a move it can be looked up well before it can be used */
	int slow_gids;		/* GID updates queue up, and a move takes long enough to meet them */
	int stalls;		/* its return from a dead namespace stalls; see stall.c */
	int wild_counters;	/* its own hw_counters must not be read through another namespace's view */
	int orphan;		/* its interfaces name no bus device */
};

struct traffic_class {
	struct kobject *dir;
	struct kobj_attribute file;
	int value;
	const struct spec *spec;
};

struct adapter {
	struct ib_device ib;
	struct list_head link;
	struct spec spec;
	u32 serial;
	u32 port_flags;
	struct device *parent;
	struct net_device *netdev[MAX_PORTS];
	struct ib_qp *driver_qp;
	struct device_attribute vpd;
	struct kobject *tc_dir;
	struct traffic_class tc[MAX_PORTS];
};

/* The private part of an Ethernet interface. */
struct interface {
	struct net_device *dev;
	struct adapter *adapter;
	struct list_head list;
	struct delayed_work training;
	bool is_trained;
};

static inline struct adapter *to_adapter(struct ib_device *ib)
{
	return container_of(ib, struct adapter, ib);
}

static inline __be64 port_guid(struct adapter *adapter, u32 port)
{
	return cpu_to_be64(0x0200000000000000ULL | (u64)adapter->serial << 8 | port);
}

struct adapter *adapter_create(const struct spec *spec, struct device *parent);
void adapter_destroy(struct adapter *adapter);
extern struct ib_client adapter_client;

struct device *parent_get(const struct spec *spec);
void parent_put(struct device *parent);
int vpd_create(struct adapter *adapter);
void vpd_destroy(struct adapter *adapter);

extern const struct ib_device_ops port_ops, queue_ops, counter_ops;
void make_counters_wild(struct adapter *adapter);

int driver_qp_create(struct adapter *adapter);
void driver_qp_destroy(struct adapter *adapter);

void link_create(struct interface *interface);
void link_destroy(struct interface *interface);
int link_open(struct net_device *dev);
int link_close(struct net_device *dev);

int netdevs_create(struct adapter *adapter);
void netdevs_destroy(struct adapter *adapter);

void pace_removal(struct adapter *adapter);
void pace_addition(struct adapter *adapter);

int stall_create(struct adapter *adapter);
void stall_destroy(struct adapter *adapter);
void stall_this_move(struct ib_device *ib);

int traffic_class_create(struct adapter *adapter);
void traffic_class_destroy(struct adapter *adapter);
