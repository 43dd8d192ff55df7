// SPDX-License-Identifier: GPL-2.0
/*
 * When an Ethernet interface has a link. It needs a cable, and must have been up for link_ms. A VF
 * also needs its PF's link, if the PF has a stand-in adapter with an interface.
 */
#include "standin.h"

static LIST_HEAD(interfaces);
static DEFINE_MUTEX(lock);

static bool has_own_link(const struct interface *interface)
{
	return interface->is_trained && !interface->adapter->spec.no_carrier;
}

/* Of a PF's interfaces, the uplink has the port number 0. */
static bool is_uplink_of(const struct interface *pf, const struct interface *vf)
{
	return !pf->dev->dev_port && !strcmp(dev_name(pf->adapter->parent), vf->adapter->spec.pf);
}

static void update_carrier(struct interface *interface)
{
	bool has_link = has_own_link(interface);
	const struct interface *other;

	list_for_each_entry(other, &interfaces, list) {
		if (is_uplink_of(other, interface))
			has_link &= has_own_link(other);
	}
	if (has_link)
		netif_carrier_on(interface->dev);
	else
		netif_carrier_off(interface->dev);
}

static void set_trained(struct interface *interface, bool is_trained)
{
	struct interface *other;

	mutex_lock(&lock);
	interface->is_trained = is_trained;
	list_for_each_entry(other, &interfaces, list) {
		if (other == interface || is_uplink_of(interface, other))
			update_carrier(other);
	}
	mutex_unlock(&lock);
}

static void finish_training(struct work_struct *work)
{
	set_trained(container_of(work, struct interface, training.work), true);
}

int link_open(struct net_device *dev)
{
	struct interface *interface = netdev_priv(dev);
	int delay = interface->adapter->spec.link_ms;

	if (delay)
		schedule_delayed_work(&interface->training, msecs_to_jiffies(delay));
	else
		set_trained(interface, true);
	return 0;
}

/* The kernel also closes an interface that changes its namespace. */
int link_close(struct net_device *dev)
{
	struct interface *interface = netdev_priv(dev);

	cancel_delayed_work_sync(&interface->training);
	set_trained(interface, false);
	return 0;
}

void link_create(struct interface *interface)
{
	INIT_DELAYED_WORK(&interface->training, finish_training);
	mutex_lock(&lock);
	list_add(&interface->list, &interfaces);
	mutex_unlock(&lock);
	set_trained(interface, false);
}

void link_destroy(struct interface *interface)
{
	mutex_lock(&lock);
	list_del(&interface->list);
	mutex_unlock(&lock);
}
