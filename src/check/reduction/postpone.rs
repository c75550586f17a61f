//! Puts off a choice of what to put until the put itself.
//!
//! Say that n processes each choose a vote and put it on one channel. If the choices come first,
//! each process has voted or holds one of two votes, which gives 3ⁿ states. But while the buffer
//! has room, no other process can tell whether a choice has been made. So the choice and the put
//! can count as one step, which gives 2ⁿ.
//!
//! The choice then needs what its puts need, and in the state after it the search fires only the
//! put. Whatever else could go first there was fired before the choice.

use crate::check::format::program::{Buffer, ChannelId, LocalId, Offer, Op, Stage};
use crate::check::model::Model;
use crate::check::state::global::GlobalState;

/// If a state only chooses among puts that could commit now, and all on one channel, one of them.
pub fn chosen_put(model: &mut Model, global: &GlobalState, state: LocalId) -> Option<Offer> {
    if !matches!(model.tables().op(state), Op::Choice { .. }) {
        return None;
    }
    let first = *model.exits(state).first()?;
    let (channel, offer) = plain_put(model, state, first)?;
    let (view, shape) = (model.view(global, channel), model.tables().channel(channel));
    let is_plain = shape.buffer == Buffer::Fixed && shape.peer.is_none() && !view.escaped;
    if !is_plain || view.content.closed || view.content.blocks_put(shape) {
        return None;
    }
    for index in 1..model.exits(state).len() {
        let exit = model.exits(state)[index];
        plain_put(model, state, exit).filter(|put| put.0 == channel)?;
    }
    Some(offer)
}

/// The put that is all that an exit of a choice does, if taking the exit changes nothing else.
fn plain_put(model: &Model, choice: LocalId, exit: LocalId) -> Option<(ChannelId, Offer)> {
    let tables = model.tables();
    let holds = |state: LocalId| &tables.states[state as usize].holds;
    let op = tables.op(exit);
    let [branch] = op.branches() else { return None };
    match branch.offer {
        Offer::Put {
            channel,
            parked: false,
            stage: Stage::Whole,
            ..
        } if holds(exit) == holds(choice) && !tables.warns(op.site()) => {
            Some((channel, branch.offer))
        }
        _ => None,
    }
}
