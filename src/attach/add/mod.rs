//! ADD: gives a pod its device.

mod apply;
mod blocked;
mod gids;
mod in_the_way;
mod plan;
#[cfg(test)]
mod tests;

use std::time::{Duration, SystemTime};

use log::{debug, warn};

pub(crate) use self::apply::Attached;
use self::blocked::Explanation;
use self::in_the_way::Clearing;
use self::plan::Facts;
use super::change::ipoib::IpoibInterfaces;
use super::change::locked::{LockedParent, Operation};
use super::error::{AttachError, AttachFailure, NotDone, WantedDevice};
use super::guard;
use super::request::AttachRequest;
use super::select::{self, Selected};
use crate::backoff::Backoff;
use crate::error::Result;
use crate::kernel::netlink::nldev::NameScope;
use crate::qos;
use crate::state::lock::Caller;
use crate::state::record::InterfaceNames;
use crate::state::store::Store;
use crate::survey::locate::Located;
use crate::survey::{Host, Pod};

/// How long to wait for a dead pod's device to come back.
const RETURN_TIMEOUT: Duration = Duration::from_secs(10);
/// A device that another program is moving is in no namespace for about this long at most.
const MOVE_TIMEOUT: Duration = Duration::from_secs(1);

/// The caller's own last step, such as publishing the device's name. If it fails, ADD is undone.
type Publish<'a> = &'a dyn Fn(&Attached) -> Result<()>;

/// One ADD.
struct Add<'a> {
    call: Operation<'a>,
    pod: &'a Pod,
    request: &'a AttachRequest,
    publish: Publish<'a>,
    /// Filled in as the device is found.
    wanted: WantedDevice,
}

/// Attaches a device. A repeated call finishes whatever is missing, and one that fails leaves the
/// device as it was.
pub(crate) fn attach(
    host: &Host,
    pod: &Pod,
    store: &Store,
    request: &AttachRequest,
    publish: Publish<'_>,
) -> Result<Attached, Box<AttachFailure>> {
    let container_id = &request.attachment.container_id;
    let caller = Caller::new("ADD", request.pod_name.clone(), Some(container_id));
    let mut add = Add {
        call: Operation {
            host,
            store,
            caller,
        },
        pod,
        request,
        publish,
        wanted: request.selector.wanted(),
    };

    add.when_free().map_err(|error| {
        let device = add.wanted;
        Box::new(AttachFailure { error, device })
    })
}

impl Add<'_> {
    /// Tries until the device is back from a dead pod. No lock is held between the tries.
    fn when_free(&mut self) -> Result<Attached, AttachError> {
        let (host, pod, selector) = (self.call.host, self.pod, &self.request.selector);
        gids::await_queued_updates(host, pod, selector)?;

        let mut backoff = Backoff::new(RETURN_TIMEOUT);
        let mut clearing = Clearing::NotTried;
        let mut earlier: Option<Explanation> = None;
        loop {
            let obstacle = match self.try_once(clearing) {
                Ok(attached) => return Ok(attached),
                Err(NotDone::Failed(error)) => return Err(error),
                Err(NotDone::Behind(leftovers)) => {
                    in_the_way::release_leftovers(&self.call, &leftovers)?;
                    clearing = Clearing::Tried;
                    continue;
                }
                Err(NotDone::Blocked(obstacle)) => obstacle,
            };

            let explanation = match earlier {
                Some(explanation) if explanation.still_serves_for(host, &obstacle) => explanation,
                _ => Explanation::find(&self.call, pod, obstacle)?,
            };
            let is_worth_waiting = match explanation.error {
                AttachError::Returning { .. } => true,
                AttachError::OutsideNode(_) => backoff.waited() < MOVE_TIMEOUT,
                _ => false,
            };
            if !is_worth_waiting || backoff.has_timed_out() {
                return Err(explanation.error);
            }

            backoff.pause();
            debug!("waited: {}", explanation.error);
            earlier = Some(explanation);
            clearing = Clearing::NotTried;
        }
    }

    fn try_once(&mut self, clearing: Clearing) -> Result<Attached, NotDone> {
        let (host, pod, request) = (self.call.host, self.pod, self.request);

        // Releasing a stale record can change a device's name, but never its parent.
        let parent = select::parent(host, pod, self.call.store, request)?;
        self.wanted.parent = parent.clone();
        let mut locked = LockedParent::open(&self.call, &parent)?;
        // Our own DEL may have come and gone while we waited for the lock.
        pod.ensure_is_at_its_path()?;

        let mut state = in_the_way::release_own(&mut locked, pod, request, clearing)?;
        self.wanted.name = request
            .selector
            .host_name
            .clone()
            .or(state.only_host_name());
        let selected =
            select::device(host, pod, &request.selector, &state.devices, &state.records)?;
        self.wanted.name.get_or_insert(selected.device.name.clone());

        // Taking a device that the pod has already for a new one would lose its original settings. A
        // dead pod's record that is missed now still restores them later.
        if selected.is_in_pod {
            let id = &request.attachment.container_id;
            locked.records.ensure_has_all_of(id)?;
            state = in_the_way::release_in_pod(&mut locked, pod, id, &selected, state)?;
        }
        for error in &locked.records.unreadable {
            warn!("{error}, so a dead pod's record may have been missed");
        }

        let name_scope = name_scope(host, pod, &selected)?;
        let mut records = state.records;
        records.extend(in_the_way::of_other_parents(
            &locked, pod, request, name_scope, clearing,
        )?);

        let facts = gather_facts(&locked, pod, request, selected, name_scope, records)?;
        let plan = plan::decide(request, &facts)?;
        debug!("decided on {plan:?}");
        let mismatch = select::differs_from_interface(host, pod, &request.selector)?;
        let mut losses = Vec::new();
        if plan.moves {
            let Selected { parent, device, .. } = &facts.selected;
            guard::ensure_no_pod_has_it_on_host(locked.claims(), device)?;
            let (mounts, selector) = (guard::NfsMounts::read(host)?, &request.selector);
            let hardware = guard::Hardware::before_a_move(host, device)?;
            let users = guard::ensure_may_leave_host(
                host,
                &mounts,
                parent,
                device,
                hardware,
                Some(pod),
                selector,
            )?;
            losses = guard::losses::warnings(host, device, &users)?;
        }

        let attached = apply::carry_out(&mut locked, pod, request, &facts, &plan, self.publish)?;
        for warning in plan.warnings.iter().chain(&losses).chain(&mismatch) {
            warn!("{warning}");
        }
        if host.is_shared() {
            in_the_way::release_dead_sharers(&mut locked, &facts.records);
        }
        Ok(attached)
    }
}

/// In shared mode every namespace sees every device, so no kernel allows twins there.
fn name_scope(host: &Host, pod: &Pod, selected: &Selected) -> Result<NameScope> {
    if host.is_shared() {
        return Ok(NameScope::Node);
    }
    let netlink = selected.namespace(host, pod).netlink()?;
    netlink.name_scope(&selected.device)
}

fn gather_facts(
    locked: &LockedParent<'_>,
    pod: &Pod,
    request: &AttachRequest,
    selected: Selected,
    name_scope: NameScope,
    records: Vec<Located>,
) -> Result<Facts> {
    let host = locked.host;

    let mut names_in_pod = Vec::new();
    if name_scope == NameScope::Namespace {
        for other in pod.namespace.netlink()?.devices()? {
            if other.index != selected.device.index {
                names_in_pod.push(other.name);
            }
        }
    }

    let mut interfaces = InterfaceNames::new();
    if !selected.is_in_pod && !host.is_shared() {
        interfaces = IpoibInterfaces::read(host, &selected.parent, &selected.device)?.names();
    }

    let roce_ports = qos::roce_ports(selected.namespace(host, pod), &selected.device)?;
    let mut forced_class = None;
    if host.is_shared() {
        for port in &roce_ports {
            let class = qos::traffic_class(host.namespace.sysfs()?, &selected.device.name, *port)?;
            forced_class = forced_class.or(class);
        }
    }

    Ok(Facts {
        now: SystemTime::now(),
        boot_id: host.boot_id.clone(),
        mode: host.mode,
        host_netns: host.id,
        pod_netns: pod.id,
        pod_netns_path: pod.path()?.into(),
        record_path: locked.store.path_of(&request.attachment),
        selected,
        name_scope,
        names_in_pod,
        roce_ports,
        forced_class,
        interfaces,
        records,
    })
}
