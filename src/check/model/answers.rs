//! Validates the host's tables and answers, and adds them to the model.

use super::Model;
use crate::check::format::program::{Channel, LocalId, Op, Received, Slot, Tables, UNKNOWN};
use crate::check::format::requests::{Answers, EdgeAnswer, Input, MatchAnswer, Signal, SlotAnswer};
use crate::check::format::validate::{self, Bounds, in_range};
use crate::{Error, Result};

impl Model {
    pub fn append(&mut self, added: Tables) -> Result<()> {
        Bounds::new(self.tables(), &added, self.monitors.len()).tables(self.tables(), &added)?;
        let mut pairs = Vec::new();
        for link in &added.links {
            let protocol = &self.monitors[link.protocol as usize].protocol;
            let pair = (protocol.role(&link.from)?, protocol.role(&link.to)?);
            if !self.linked_pairs.insert((link.protocol, pair)) {
                return Err(Error::invalid(format!(
                    "The program has two links from {} to {}. Let their channels share one.",
                    link.from, link.to
                )));
            }
            pairs.push(pair);
        }
        self.pairs.extend(pairs);
        let has_amounts = |it: &Channel| it.unknown_size.is_some() || it.starts_with.is_some();
        if !self.program.counting && added.channels.iter().any(has_amounts) {
            return Err(Error::invalid(
                "A channel has \"unknown_size\" or \"starts_with\", but the program lacks \
                 \"counting\".",
            ));
        }
        self.has_channels_in_payloads |= added.payloads.iter().any(|it| !it.holds.is_empty());
        let first_channel = self.tables().channels.len();
        validate::append(&mut self.program.tables, added);
        self.shrink_buffers_from(first_channel);
        self.reached.noted.resize(self.tables().states.len(), false);
        Ok(())
    }

    /// Adds the host's answers, and returns the new edges between local states.
    pub fn learn(&mut self, answers: Answers) -> Result<Vec<(LocalId, LocalId)>> {
        self.append(answers.tables)?;
        let bounds = Bounds::new(self.tables(), &Tables::default(), self.monitors.len());
        let mut edges = Vec::new();
        for answer in answers.edges {
            self.learn_edge(&answer, &bounds)?;
            edges.push((answer.request.state, answer.to));
        }
        for answer in answers.slots {
            self.learn_slot(&answer, &bounds)?;
            edges.push((answer.request.state, answer.to));
        }
        for answer in answers.matches {
            self.learn_match(answer, &bounds)?;
        }
        self.services.answers.extend(answers.values);
        Ok(edges)
    }

    fn learn_edge(&mut self, answer: &EdgeAnswer, bounds: &Bounds) -> Result<()> {
        let (request, to) = (answer.request, answer.to);
        bounds.state(request.state)?;
        bounds.state(to)?;
        let branches = match &mut self.program.tables.states[request.state as usize].op {
            Op::Select { branches, .. } => branches.as_mut_slice(),
            _ => &mut [],
        };
        in_range("branch", request.branch, branches.len())?;
        let branch = &mut branches[request.branch as usize];
        // A known edge is never replaced, because the states found so far depend on it.
        match request.input {
            Input::Signal(Signal::Done) => branch.to = branch.to.or(Some(to)),
            Input::Signal(Signal::Closed) => branch.closed = branch.closed.or(Some(to)),
            Input::Payload(payload) => {
                bounds.payload(payload)?;
                let found = branch.on.binary_search_by_key(&payload, |on| on.payload);
                if let (Err(at), None) = (found, branch.to) {
                    branch.on.insert(at, Received { payload, to });
                }
            }
        }
        Ok(())
    }

    fn learn_slot(&mut self, answer: &SlotAnswer, bounds: &Bounds) -> Result<()> {
        let SlotAnswer {
            request,
            channel,
            to,
        } = *answer;
        bounds.state(request.state)?;
        bounds.slot(Slot { channel, to }, self.tables(), &Tables::default())?;
        match &mut self.program.tables.states[request.state as usize].op {
            Op::New { slots } if slots.len() == request.slot as usize => {
                slots.push(Slot { channel, to });
                Ok(())
            }
            _ => Err(Error::invalid(format!(
                "Slot {} of state {} was not asked for.",
                request.slot, request.state
            ))),
        }
    }

    fn learn_match(&mut self, mut answer: MatchAnswer, bounds: &Bounds) -> Result<()> {
        let asked = &answer.request.sorts;
        let mut all_asked = true;
        for outcome in &mut answer.outcomes {
            bounds.payload(outcome.payload.unwrap_or(UNKNOWN))?;
            outcome.sorts.sort_unstable();
            outcome.sorts.dedup();
            all_asked &= outcome.sorts.iter().all(|sort| asked.contains(sort));
        }
        if answer.outcomes.is_empty() || !all_asked {
            return Err(Error::invalid(format!(
                "The match of payload {} needs one outcome or more, each among the sorts \
                 asked about.",
                answer.request.payload
            )));
        }
        self.matches
            .entry(answer.request)
            .or_insert(answer.outcomes);
        Ok(())
    }
}
