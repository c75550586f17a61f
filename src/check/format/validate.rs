//! Checks every id that the host sends, so that the rest of the checker can index tables freely.

use super::program::{
    Amount, Buffer, Channel, ChannelId, Filling, Local, LocalId, Offer, Op, Received, Slot, Tables,
};
use crate::{Error, Result};

/// A process is packed into 32 bits, with its state's id and two flags.
const MAX_ENTRIES: usize = 1 << 28;
const MAX_AMOUNT: u64 = 1 << 31;

/// The size of each table, which bounds its ids.
pub struct Bounds {
    protocols: usize,
    sites: usize,
    links: usize,
    payloads: usize,
    states: usize,
    channels: usize,
    sizes: usize,
}

pub fn in_range(what: &str, id: u32, count: usize) -> Result<()> {
    if (id as usize) < count {
        return Ok(());
    }
    Err(Error::invalid(format!(
        "The program refers to {what} {id}, but it has {count} of them."
    )))
}

impl Bounds {
    /// The bounds once `added` is appended to `known`.
    pub fn new(known: &Tables, added: &Tables, protocols: usize) -> Self {
        Self {
            protocols,
            sites: known.sites.len() + added.sites.len(),
            links: known.links.len() + added.links.len(),
            payloads: known.payloads.len() + added.payloads.len(),
            states: known.states.len() + added.states.len(),
            channels: known.channels.len() + added.channels.len(),
            sizes: known.sizes.len() + added.sizes.len(),
        }
    }

    pub fn state(&self, id: LocalId) -> Result<()> {
        in_range("state", id, self.states)
    }

    pub fn payload(&self, id: u32) -> Result<()> {
        in_range("payload", id, self.payloads)
    }

    fn channels(&self, ids: &[ChannelId]) -> Result<()> {
        let check = |&id| in_range("channel", id, self.channels);
        ids.iter().try_for_each(check)
    }

    fn protocols(&self, ids: &[u32]) -> Result<()> {
        let check = |&id| in_range("protocol", id, self.protocols);
        ids.iter().try_for_each(check)
    }

    pub fn slot(&self, slot: Slot, known: &Tables, added: &Tables) -> Result<()> {
        self.state(slot.to)?;
        self.channels(&[slot.channel])?;
        let id = slot.channel as usize;
        let channel = known.channels.get(id);
        let channel = channel.unwrap_or_else(|| &added.channels[id - known.channels.len()]);
        if channel.pooled {
            return Ok(());
        }
        Err(Error::invalid(format!(
            "A slot hands out channel {id}, which is not pooled."
        )))
    }

    pub fn tables(&self, known: &Tables, added: &Tables) -> Result<()> {
        if self.states.max(self.channels).max(self.payloads) > MAX_ENTRIES {
            return Err(Error::limit(format!(
                "A program's table may have {MAX_ENTRIES} entries. Check the program in parts."
            )));
        }
        for link in &added.links {
            self.protocols(&[link.protocol])?;
        }
        for channel in &added.channels {
            if let Some(link) = channel.link {
                in_range("link", link, self.links)?;
            }
            self.amounts(channel)?;
            let trouble = match (channel.buffer, channel.size) {
                _ if channel.starts_with.is_some()
                    && !(channel.pooled && channel.buffer == Buffer::Fixed) =>
                {
                    "A channel that starts with messages must be pooled, and have a fixed buffer."
                }
                (Buffer::None | Buffer::Promise, _) if channel.unknown_size.is_some() => {
                    "A channel has a size, but no buffer."
                }
                _ if channel.unknown_size.is_some() || channel.starts_with.is_some() => continue,
                (Buffer::None, 1..) => "A channel has a size, but no buffer.",
                (Buffer::Fixed | Buffer::Dropping | Buffer::Sliding, 0) => {
                    "A channel's buffer needs a size of 1 or more."
                }
                _ => continue,
            };
            return Err(Error::invalid(trouble));
        }
        for payload in &added.payloads {
            self.channels(&payload.holds)?;
            self.protocols(&payload.protocols)?;
        }
        let mut successors = Vec::new();
        for local in &added.states {
            self.local(local)?;
            local.op.successors(&mut successors);
            successors.drain(..).try_for_each(|to| self.state(to))?;
            if let Op::New { slots } = &local.op {
                let check = |&slot| self.slot(slot, known, added);
                slots.iter().try_for_each(check)?;
            }
        }
        Ok(())
    }

    fn amounts(&self, channel: &Channel) -> Result<()> {
        let count = match channel.starts_with {
            Some(Filling::Count(amount)) => Some(amount),
            Some(Filling::Copy(source)) => self.channels(&[source]).map(|()| None)?,
            None => None,
        };
        if channel.unknown_size.is_some_and(|it| it.size.is_none()) {
            return Err(Error::invalid("A channel's unknown size names no size."));
        }
        for Amount { size, plus } in count.into_iter().chain(channel.unknown_size) {
            size.map_or(Ok(()), |size| in_range("size", size, self.sizes))?;
            if plus.unsigned_abs() >= MAX_AMOUNT {
                return Err(Error::limit(format!(
                    "An amount must be below {MAX_AMOUNT}. Use a size in place of {plus}."
                )));
            }
        }
        Ok(())
    }

    fn local(&self, Local { holds, op }: &Local) -> Result<()> {
        self.channels(holds)?;
        op.channels().try_for_each(|id| self.channels(&[id]))?;
        if let Some(site) = op.site() {
            in_range("site", site, self.sites)?;
        }
        for branch in op.branches() {
            if let Offer::Put { payload, .. } = branch.offer {
                self.payload(payload)?;
            }
            let check = |received: &Received| self.payload(received.payload);
            branch.on.iter().try_for_each(check)?;
        }
        match op {
            Op::Link { channel, link, .. } => {
                self.channels(&[*channel])?;
                in_range("link", *link, self.links)
            }
            Op::Escape {
                channels,
                protocols,
                ..
            } => {
                self.channels(channels)?;
                self.protocols(protocols)
            }
            _ => Ok(()),
        }
    }
}

/// Appends entries that have been validated. It sorts each `on` list, and completes each `holds`
/// list with the pooled channels that the operation itself uses.
pub fn append(known: &mut Tables, added: Tables) {
    known.sites.extend(added.sites);
    known.links.extend(added.links);
    known.payloads.extend(added.payloads);
    known.channels.extend(added.channels);
    known.sizes.extend(added.sizes);
    for mut local in added.states {
        local.holds.extend(local.op.channels());
        if let Op::Select { branches, .. } = &mut local.op {
            for branch in branches {
                branch.on.sort_by_key(|received| received.payload);
                if let Offer::Put { payload, .. } = branch.offer {
                    local.holds.extend(&known.payload(payload).holds);
                }
            }
        }
        local.holds.retain(|&id| known.channel(id).pooled);
        local.holds.sort_unstable();
        local.holds.dedup();
        known.states.push(local);
    }
}
