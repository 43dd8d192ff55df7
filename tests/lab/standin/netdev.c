// SPDX-License-Identifier: GPL-2.0
/* One Ethernet interface for each port. Like a VF's, it starts down and can change namespace. */
#include <linux/etherdevice.h>
#include "standin.h"

static netdev_tx_t discard(struct sk_buff *skb, struct net_device *dev)
{
	dev_kfree_skb_any(skb);
	return NETDEV_TX_OK;
}

/* devlink's names for an uplink and for a VF's representor. */
static int switch_port_name(struct net_device *dev, char *name, size_t size)
{
	if (dev->dev_port == 0)
		strscpy(name, "p0", size);
	else
		snprintf(name, size, "pf0vf%d", dev->dev_port - 1);
	return 0;
}

static const struct net_device_ops netdev_ops = {
	.ndo_open = link_open,
	.ndo_stop = link_close,
	.ndo_start_xmit = discard,
	.ndo_set_mac_address = eth_mac_addr,
};

/* These can change namespace as ice's and bnxt's can. mlx5's cannot. */
static const struct net_device_ops switch_port_ops = {
	.ndo_open = link_open,
	.ndo_stop = link_close,
	.ndo_start_xmit = discard,
	.ndo_set_mac_address = eth_mac_addr,
	.ndo_get_phys_port_name = switch_port_name,
};

static int netdev_create(struct adapter *adapter, u32 port)
{
	const struct spec *spec = &adapter->spec;
	bool is_main = port == (spec->switchdev ? spec->ports : 1);
	struct interface *interface;
	struct net_device *dev;
	char name[32];
	int err;

	/* Only a DPU has a representor of the PF's own vport. */
	if (spec->switchdev && port == 1)
		return 0;
	snprintf(name, sizeof(name), is_main ? "%s" : "%sp%u", spec->netdev, port);
	dev = alloc_netdev(sizeof(*interface), name, NET_NAME_USER, ether_setup);
	if (!dev)
		return -ENOMEM;
	dev->netdev_ops = spec->switchdev ? &switch_port_ops : &netdev_ops;
	/* As with mlx5e_set_mac(), the address can be set while the interface is up. */
	dev->priv_flags |= IFF_LIVE_ADDR_CHANGE;
	if (!spec->orphan)
		SET_NETDEV_DEV(dev, adapter->parent);
	dev->dev_port = is_main ? 0 : port - 1;
	eth_hw_addr_random(dev);

	interface = netdev_priv(dev);
	interface->dev = dev;
	interface->adapter = adapter;
	link_create(interface);

	err = register_netdev(dev);
	if (err) {
		link_destroy(interface);
		free_netdev(dev);
		return err;
	}
	adapter->netdev[port - 1] = dev;
	return ib_device_set_netdev(&adapter->ib, dev, port);
}

int netdevs_create(struct adapter *adapter)
{
	int port, err = 0;

	for (port = 1; adapter->spec.netdev[0] && !err && port <= adapter->spec.ports; port++)
		err = netdev_create(adapter, port);
	return err;
}

void netdevs_destroy(struct adapter *adapter)
{
	int port;

	for (port = 1; port <= adapter->spec.ports; port++) {
		struct net_device *dev = adapter->netdev[port - 1];

		if (!dev)
			continue;
		adapter->netdev[port - 1] = NULL;
		ib_device_set_netdev(&adapter->ib, NULL, port);
		unregister_netdev(dev);
		link_destroy(netdev_priv(dev));
		free_netdev(dev);
	}
}
