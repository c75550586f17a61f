//! Works out which resources a process's next step depends on, in one global state.
//!
//! Whoever may use one of those *needs* must be in any stubborn set that has the process. For
//! example, a put on a full buffer waits for a take, so it needs the channel's take side.

use super::Reducer;
use super::footprint::{Footprints, Resource, union_into};
use super::postpone::chosen_put;
use crate::check::format::program::{Buffer, ChannelId, LinkId, LocalId, Offer, Op, ProtocolId};
use crate::check::model::Model;
use crate::check::state::global::GlobalState;
use crate::check::support::interrupt::{Interrupt, Interruptible};
use crate::check::transition::commit::Commit;
use crate::protocol::Kind;

impl Reducer {
    /// Sets `needs` for a process in this local state. `commits` has at least those of its commits
    /// that step a monitor.
    pub(super) fn find_needs(
        &mut self,
        model: &mut Model,
        global: &GlobalState,
        state: LocalId,
        commits: impl Iterator<Item = Commit>,
    ) -> Interruptible<()> {
        let postponed = self
            .postpones_choices
            .then(|| chosen_put(model, global, state));
        let postponed = postponed.flatten();
        let needs = &mut self.needs;
        needs.resize(self.footprints.words, 0);
        needs.fill(0);
        let op = model.tables().op(state);
        if let Op::Close { channel, .. } = *op {
            channel_needs(&self.footprints, model, global, channel, None, needs);
        }
        for offer in op.branches().iter().map(|it| it.offer).chain(postponed) {
            if let Some(channel) = offer.channel() {
                channel_needs(&self.footprints, model, global, channel, Some(offer), needs);
            }
        }
        if let Some(link) = postponed.and_then(|put| model.view(global, put.channel()?).link) {
            self.add_conflicts(model, global, link, Kind::Send)?;
        }
        for commit in commits {
            let Some((link, kind)) = commit.action() else {
                continue;
            };
            if kind == Kind::Receive
                && commit
                    .channel
                    .is_some_and(|it| !model.tracks_takes(it, link))
            {
                continue;
            }
            self.add_conflicts(model, global, link, kind)?;
            // A close may make the waiting puts' sends. Its footprint need not list them: the
            // puts' own footprints do, and any set that has a waiting put also has the close.
            if commit.counts_waiting_puts(model) {
                self.add_conflicts(model, global, link, Kind::Send)?;
            }
        }
        Ok(())
    }

    fn add_conflicts(
        &mut self,
        model: &mut Model,
        global: &GlobalState,
        link: LinkId,
        kind: Kind,
    ) -> Interruptible<()> {
        let protocol = model.tables().protocol_of(link);
        let exact = model.monitors[protocol].is_exact(global.monitor_states[protocol]);
        let key = (link, kind, exact && !self.orders_all_actions);
        if !self.conflicts.contains_key(&key) {
            let row = self.conflicts_of(model, key)?;
            self.conflicts.insert(key, row);
        }
        union_into(&mut self.needs, &self.conflicts[&key]);
        Ok(())
    }

    /// The actions whose order with this one matters, as a bit set of resources.
    fn conflicts_of(
        &mut self,
        model: &mut Model,
        (link, kind, may_commute): (LinkId, Kind, bool),
    ) -> Interruptible<Vec<u64>> {
        // A call's body is already being asked for. Without this, every state in the batch would
        // search the protocol again, only to ask for the same body.
        if !model.requests.expansions.is_empty() {
            return Err(Interrupt::NeedsHost);
        }
        let protocol = model.tables().protocol_of(link);
        let mut row = vec![0; self.footprints.words];
        self.footprints.set(&mut row, Resource::Action(link, kind));
        for &(other_link, other_kind) in &self.footprints.actions {
            if model.tables().protocol_of(other_link) != protocol {
                continue;
            }
            model.work += 20;
            let (a, b) = (
                model.action(link, kind),
                model.action(other_link, other_kind),
            );
            let loses_track = |link, kind| {
                kind == Kind::Close && self.footprints.untracked_after_close.contains(&link)
            };
            let is_tracked = !loses_track(link, kind) && !loses_track(other_link, other_kind);
            let commute = may_commute && is_tracked && a != b && {
                let commute = model.monitors[protocol].independent(a, b);
                model.requests.relay(protocol as ProtocolId, commute)?
            };
            self.commuted |= commute;
            if !commute {
                let other = Resource::Action(other_link, other_kind);
                self.footprints.set(&mut row, other);
            }
        }
        Ok(row)
    }
}

/// Adds the resources that an operation on a channel depends on. An `offer` of `None` is a close.
fn channel_needs(
    footprints: &Footprints,
    model: &Model,
    global: &GlobalState,
    channel: ChannelId,
    offer: Option<Offer>,
    needs: &mut [u64],
) {
    let view = model.view(global, channel);
    let (content, shape) = (view.content, model.tables().channel(channel));
    let (put_side, take_side) = match (offer, shape.buffer) {
        _ if view.escaped => (false, content.is_with_peer),
        _ if shape.peer.is_some() => (!content.closed, !content.closed),
        (None, _) => (!content.closed, !content.closed),
        (Some(Offer::Put { stage, .. }), _) if !stage.may_wait() => (true, true),
        // If there is room, a put competes with other puts. If not, it waits for a take.
        (Some(Offer::Put { .. }), Buffer::None | Buffer::Fixed) => {
            let blocked = content.blocks_put(shape);
            (!blocked, blocked)
        }
        (Some(Offer::Put { .. }), _) => (true, true),
        (Some(_), _) if content.front().is_none() => (true, false),
        (Some(_), Buffer::Fixed) => (false, true),
        (Some(_), Buffer::Promise) => (view.link.is_some(), view.link.is_some()),
        (Some(_), _) => (true, true),
    };
    let is_linkable = footprints.may_be_linked_later(channel);
    if shape.pooled && (put_side || take_side || is_linkable) {
        footprints.set(needs, Resource::Hand(channel));
    }
    if put_side || is_linkable {
        footprints.set(needs, Resource::PutSide(channel));
    }
    if take_side {
        footprints.set(needs, Resource::TakeSide(channel));
        // A take and a close commute, with one exception: the take can make room for a put that the
        // close would otherwise have found waiting.
        let dequeues = matches!(offer, Some(Offer::Take { .. })) && shape.buffer == Buffer::Fixed;
        if footprints.may_be_closed(channel)
            && !content.closed
            && !(dequeues && has_one_writer(footprints, model, global, channel))
        {
            footprints.set(needs, Resource::Close(channel));
        }
    }
    if !view.escaped && footprints.depends_on_escape(model.tables(), channel) {
        footprints.set(needs, Resource::Escape);
    }
}

/// Whether a single process makes every remaining put and close on the channel.
fn has_one_writer(
    footprints: &Footprints,
    model: &Model,
    global: &GlobalState,
    channel: ChannelId,
) -> bool {
    let states = global
        .processes
        .iter()
        .map(|&process| model.state_of(process));
    let mut writers =
        states.filter(|&state| footprints.may_touch(state, Resource::PutSide(channel)));
    let spawns = |state| footprints.may_touch(state, Resource::Spawn);
    !writers.next().is_some_and(spawns) && writers.next().is_none()
}
