// SPDX-License-Identifier: GPL-2.0
/* The bus device that an adapter sits on: a PCI function, or a new auxiliary device under one. */
#include <linux/pci.h>
#include "standin.h"

#if HAS_AUXILIARY_BUS
#include <linux/auxiliary_bus.h>

static void free_function(struct device *dev)
{
	kfree(to_auxiliary_dev(dev));
}

static struct device *add_function(struct device *pci, int number)
{
	struct auxiliary_device *aux = kzalloc(sizeof(*aux), GFP_KERNEL | __GFP_NOFAIL);

	aux->name = "sf";
	aux->id = number;
	aux->dev.parent = pci;
	aux->dev.release = free_function;
	if (auxiliary_device_init(aux) || auxiliary_device_add(aux))
		return NULL;
	return &aux->dev;
}
#else
static struct device *add_function(struct device *pci, int number)
{
	return NULL;
}
#endif

#define NAME_OF_VF(vf, name) (sprintf(name, "virtfn%u", to_pci_dev(vf)->devfn), name)

/* The two links that pci_iov_sysfs_link() makes. The lab's functions have no SR-IOV. */
static void link_to_pf(struct device *vf, const char *address)
{
	struct device *pf = bus_find_device_by_name(&pci_bus_type, NULL, address);
	char name[20];

	WARN_ON(!pf || sysfs_create_link(&vf->kobj, &pf->kobj, "physfn") ||
		sysfs_create_link(&pf->kobj, &vf->kobj, NAME_OF_VF(vf, name)));
	put_device(pf);
}

static void unlink_from_any_pf(struct device *vf)
{
	struct pci_dev *pf = NULL;
	char name[20];

	sysfs_remove_link(&vf->kobj, "physfn");
	for_each_pci_dev(pf)
		sysfs_remove_link(&pf->dev.kobj, NAME_OF_VF(vf, name));
}

struct device *parent_get(const struct spec *spec)
{
	struct device *pci = bus_find_device_by_name(&pci_bus_type, NULL, spec->pci);

	if (pci && spec->pf[0])
		link_to_pf(pci, spec->pf);
	if (!pci || spec->sf < 0)
		return pci;
	put_device(pci); /* the lab never unplugs a function */
	return add_function(pci, spec->sf);
}

void parent_put(struct device *parent)
{
	if (dev_is_pci(parent))
		unlink_from_any_pf(parent);
	else
		device_del(parent);
	put_device(parent);
}

/* A product name, and then a read-only section with one vendor's field. */
static ssize_t show_vpd(struct device *dev, struct device_attribute *file, char *buffer)
{
	const char *field = container_of(file, struct adapter, vpd)->spec.vpd;
	int length = strlen(field);

	return sprintf(buffer, "\x82\x08%cStand-in\x90%c%cVA%c%s\x78", 0, length + 3, 0, length, field);
}

/* The file that the PCI core gives a function with that capability. The lab's functions lack it. */
int vpd_create(struct adapter *adapter)
{
	adapter->vpd = (struct device_attribute){ .attr = { "vpd", 0400 }, .show = show_vpd };
	return device_create_file(adapter->parent, &adapter->vpd);
}

void vpd_destroy(struct adapter *adapter)
{
	if (adapter->vpd.show)
		device_remove_file(adapter->parent, &adapter->vpd);
}
