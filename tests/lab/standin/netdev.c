// SPDX-License-Identifier: GPL-2.0
/* One network interface for each port. Like a VF's, it can change namespace. */
#include <linux/etherdevice.h>
#include <linux/if_arp.h>
#include <linux/if_infiniband.h>
#include "standin.h"

static netdev_tx_t discard(struct sk_buff *skb, struct net_device *dev)
{
	dev_kfree_skb_any(skb);
	return NETDEV_TX_OK;
}

static const struct net_device_ops netdev_ops = {
	.ndo_start_xmit = discard,
	.ndo_set_mac_address = eth_mac_addr,
};

static void ipoib_setup(struct net_device *dev)
{
	dev->type = ARPHRD_INFINIBAND;
	dev->addr_len = INFINIBAND_ALEN;
	dev->mtu = 2044;
}

static int netdev_create(struct adapter *adapter, u32 port)
{
	const struct spec *spec = &adapter->spec;
	u8 address[INFINIBAND_ALEN] = { 0, 0, 0, 0x48, 0xfe, 0x80 };
	__be64 guid = port_guid(adapter, port);
	struct net_device *dev;
	char name[32];
	int err;

	snprintf(name, sizeof(name), port == 1 ? "%s" : "%sp%u", spec->netdev, port);
	dev = alloc_netdev(0, name, NET_NAME_USER, spec->infiniband ? ipoib_setup : ether_setup);
	if (!dev)
		return -ENOMEM;
	dev->netdev_ops = &netdev_ops;
	if (!spec->orphan)
		SET_NETDEV_DEV(dev, adapter->parent);
	dev->dev_port = port - 1;
	memcpy(address + 12, &guid, sizeof(guid));
	if (spec->infiniband)
		dev_addr_set(dev, address);
	else
		eth_hw_addr_random(dev);
	err = register_netdev(dev);
	if (err) {
		free_netdev(dev);
		return err;
	}
	adapter->netdev[port - 1] = dev;
	return spec->infiniband ? 0 : ib_device_set_netdev(&adapter->ib, dev, port);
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
		if (!adapter->spec.infiniband)
			ib_device_set_netdev(&adapter->ib, NULL, port);
		unregister_netdev(dev);
		free_netdev(dev);
		adapter->netdev[port - 1] = NULL;
	}
}
