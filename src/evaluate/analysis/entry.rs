//! What an attempt shows of the channels that an entry point shares with the rest of its project.

use super::attempts::Attempt;
use super::automata::Local;
use super::result::describe_site;
use crate::check::format::program::{ChannelId, Stage};
use crate::evaluate::code::Operation::{CallersPut, CallersReply, CallersTake};
use crate::evaluate::host::Datum;
use crate::evaluate::machine::{Branch, ChannelKey, Effect, Offer, Site, Surroundings, Uses};
use crate::evaluate::value::{ChannelKind, Value};

struct Use {
    channel: ChannelId,
    kind: Uses,
    site: Site,
    /// The process can do nothing else meanwhile.
    waits: bool,
}

impl Attempt<'_> {
    /// What the code does with each channel. That leaves out what its caller does.
    fn uses(&self) -> Vec<Use> {
        let mut uses = Vec::new();
        let mut add = |port: &Value, kind, site, waits| {
            uses.extend(port.as_own_channel().map(|it| Use {
                channel: it.id,
                kind,
                site,
                waits,
            }));
        };
        for local in &self.automata.locals {
            let Local::Stop(stop) = &**local else {
                continue;
            };
            match &stop.effect {
                Effect::Select {
                    site: Some((_, CallersPut | CallersReply | CallersTake)),
                    ..
                } => {}
                Effect::Select {
                    site: Some((site, _)),
                    branches,
                    ..
                } => {
                    for Branch { port, offer } in branches {
                        let kind = match offer {
                            Offer::Put {
                                stage: Stage::Whole | Stage::Reserve,
                                ..
                            } => Uses::PUTS,
                            Offer::Take => Uses::TAKES,
                            _ => continue,
                        };
                        add(port, kind, *site, branches.len() == 1);
                    }
                }
                Effect::Close {
                    site: Some((site, _)),
                    port,
                } => add(port, Uses::CLOSES, *site, false),
                _ => {}
            }
        }
        uses
    }

    /// Adds what this attempt has learnt.
    pub(super) fn correct(&self, surroundings: &mut Surroundings) {
        let machine = &self.automata.machine;
        for (&input, uses) in &machine.notes.item_uses {
            surroundings.roles.extend(uses.role().map(|it| (input, it)));
        }
        surroundings.roles.extend(&machine.notes.roles);
        for Use { channel, kind, .. } in self.uses() {
            let site = machine.channels[channel as usize].site;
            if machine.notes.given_back.contains(&site) {
                *surroundings.uses.entry(site).or_default() |= kind;
            }
        }
    }

    /// Each operation on a top-level channel, and each escape of one.
    pub(super) fn describe_top_level(&self) -> Datum {
        let machine = &self.automata.machine;
        let name = |id: ChannelId| match machine.channels.get_index(id as usize)? {
            (ChannelKey::Of(name), info) if matches!(info.kind, ChannelKind::Peer(_)) => {
                name.as_keyword()
            }
            _ => None,
        };
        let describe = |channel, op, site, waits: bool| {
            let more = [
                ("channel", name(channel)?.into()),
                ("op", Datum::keyword(op)),
                ("waits?", waits.into()),
            ];
            Some(describe_site(machine.world, site, more))
        };
        let operations = self.uses().into_iter().filter_map(|it| {
            let op = match it.kind {
                Uses::PUTS => "put",
                Uses::TAKES => "take",
                _ => "close",
            };
            describe(it.channel, op, it.site, it.waits)
        });
        let escapes = self
            .escaped_channels()
            .into_iter()
            .filter_map(|id| describe(id, "escape", Site::default(), false));
        Datum::list(operations.chain(escapes))
    }
}
