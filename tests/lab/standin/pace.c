// SPDX-License-Identifier: GPL-2.0
/*
 * Makes moves slow, as firmware does, or holds one, as a storage client can. These are files in
 * /sys/module/standin/parameters, and they count for every adapter:
 *
 *   removal_ms   how long the first half of a move takes, once the device's uverbsN is free
 *   addition_ms  how long the second half takes, with the kernel's list of devices locked
 *   hold_early   the bus IDs of adapters whose moves wait while they still have their uverbsN
 *   hold_late    the same, once every client has let go of the device
 *   hold_arrival the same, in the second half
 *   holding      reads Y while a move waits; an empty line in the three files above lets it go on
 *
 * To the kernel, adding and removing an adapter are halves of a move too.
 */
#include <linux/delay.h>
#include <linux/kthread.h>
#include <linux/module.h>
#include "standin.h"

static unsigned int removal_ms, addition_ms;
module_param(removal_ms, uint, 0600);
module_param(addition_ms, uint, 0600);

static char hold_early[128], hold_late[128], hold_arrival[128];
module_param_string(hold_early, hold_early, sizeof(hold_early), 0600);
module_param_string(hold_late, hold_late, sizeof(hold_late), 0600);
module_param_string(hold_arrival, hold_arrival, sizeof(hold_arrival), 0600);

static bool holding;
module_param(holding, bool, 0400);

static bool names(const char *parameter, struct adapter *adapter)
{
	const char *name = dev_name(adapter->parent), *found = strstr(parameter, name);

	return found && found[strlen(name)] <= ' ';
}

static void wait_while_named(const char *parameter, struct adapter *adapter)
{
	if (!names(parameter, adapter))
		return;
	holding = true;
	while (names(parameter, adapter))
		msleep(20);
	holding = false;
}

/* msleep() would round to the clock's tick, which hides a few milliseconds between two moves. */
static void sleep_exactly(unsigned int milliseconds)
{
	if (milliseconds)
		usleep_range(milliseconds * 1000, milliseconds * 1000);
}

static int keep_reference(void *data)
{
	struct adapter *adapter = data;

	sleep_exactly(removal_ms);
	wait_while_named(hold_late, adapter);
	ib_device_put(&adapter->ib);
	return 0;
}

/*
 * Runs before the other clients are told. A removal ends by waiting for the device's last reference,
 * so keeping one puts the delay after all of them.
 */
void pace_removal(struct adapter *adapter)
{
	wait_while_named(hold_early, adapter);
	if ((removal_ms || names(hold_late, adapter)) && ib_device_try_get(&adapter->ib))
		WARN_ON(IS_ERR(kthread_run(keep_reference, adapter, "standin-pace")));
}

void pace_addition(struct adapter *adapter)
{
	sleep_exactly(addition_ms);
	wait_while_named(hold_arrival, adapter);
}
