//! Turns the attempt that stands into the result that `entente.impl.frontend.analysis` describes.

use std::collections::BTreeSet;

use super::attempts::Attempt;
use super::automata::{Local, held};
use super::{Job, needs};
use crate::check::format::report::{Cause, FindingKind, Report};
use crate::evaluate::code::{At, Instruction, Operation};
use crate::evaluate::host::Datum;
use crate::evaluate::library::World;
use crate::evaluate::machine::{
    Assumption, Effect, Escape, Flags, Site, Stop, Surroundings, Thing, Why,
};
use crate::evaluate::value::{GroupId, Value};
use crate::{Result, json};

fn as_json(document: &impl serde::Serialize) -> Result<Datum> {
    Ok(json::text(&json::write(document)?)?.into())
}

fn describe_origin(world: &World, at: At) -> Datum {
    let arity = world.code.arity(at.arity);
    let here = &arity.code[at.pc as usize];
    let written = here.written.clone().unwrap_or_default();
    Datum::map([
        ("file", world.code.unit(arity.unit).file.clone()),
        ("line", written.line.into()),
        ("column", written.column.into()),
        ("root", arity.unit.into()),
        ("site", written.site.into()),
        ("block?", here.starts_block().into()),
    ])
}

/// A map of the site's `:origin` and `:mark`, and of `more`.
pub(super) fn describe_site<const N: usize>(
    world: &World,
    site: Site,
    more: [(&str, Datum); N],
) -> Datum {
    let origin = site.origin.map(|at| describe_origin(world, at));
    let own = [
        ("origin", origin.into()),
        ("mark", Datum::name_of(&site.mark)),
    ];
    Datum::Map(
        own.into_iter()
            .chain(more)
            .map(|(key, value)| (key.to_owned(), value))
            .collect(),
    )
}

fn describe_unexplored(world: &World, (site, operation): (Site, Operation)) -> Option<Datum> {
    let at = site.origin?;
    let written = world.code.arity(at.arity).code[at.pc as usize]
        .written
        .clone();
    let names_channel = |_: &_| operation != Operation::Call;
    let link = written.filter(names_channel).and_then(|written| {
        let [from, to] = written.roles?.map(|role| world.role_name(&role));
        Some(Datum::map([
            ("from", Datum::Text(from?)),
            ("to", Datum::Text(to?)),
        ]))
    });
    Some(describe_site(
        world,
        site,
        [("op", Datum::name_of(&operation)), ("link", link.into())],
    ))
}

impl Attempt<'_> {
    fn is_linked(&self, thing: Thing) -> bool {
        let machine = &self.automata.machine;
        let Thing::Channel(id) = thing else {
            return true;
        };
        machine.notes.linked.contains(&id)
            || machine
                .channels
                .get_index(id as usize)
                .is_some_and(|(key, _)| key.link().is_some())
    }

    fn reaches_protocol<'v>(&self, values: impl IntoIterator<Item = &'v Value>) -> bool {
        held(values).into_iter().any(|thing| self.is_linked(thing))
    }

    pub(super) fn stops(&self) -> impl Iterator<Item = &Stop> {
        self.automata
            .locals
            .iter()
            .filter_map(|local| match &**local {
                Local::Stop(stop) => Some(stop),
                Local::Choice(_) => None,
            })
    }

    /// The evaluator notes each place where a value goes out of its sight. These are the ones that
    /// the checker confirms, each with whether a protocol is concerned.
    pub fn escapes(&self) -> Vec<(Escape, bool)> {
        // A cell that escapes matters only if it takes a real channel with it.
        let has_real = !self.escaped_real_channels().is_empty();
        let channels = self
            .escaped_channels()
            .into_iter()
            .filter(|_| has_real)
            .map(Thing::Channel);
        let protocols = self
            .report()
            .into_iter()
            .flat_map(|report| &report.escaped.protocols);
        let escaped: BTreeSet<_> = channels
            .chain(protocols.map(|&id| Thing::Protocol(id)))
            .collect();
        let confirm = |escape: &Escape| {
            let mut confirmed = escape.things.intersection(&escaped).peekable();
            confirmed.peek().filter(|_| escape.why != Why::Returned)?;
            Some((
                escape.clone(),
                confirmed.any(|&thing| self.is_linked(thing)),
            ))
        };
        self.automata
            .machine
            .notes
            .escapes
            .iter()
            .filter_map(confirm)
            .collect()
    }

    /// The numbers of the body's calls whose channels no outsider can touch.
    fn private_makers(&self, body: GroupId) -> BTreeSet<u32> {
        let machine = &self.automata.machine;
        let code = &machine.world.code;
        let (mut private, mut exposed) = (BTreeSet::new(), BTreeSet::new());
        code.each_instruction(body, &mut |_, here: &Instruction| {
            private.extend(here.maker())
        });
        let escaped = self.escaped_channels().into_iter();
        let origins = escaped.filter_map(|id| machine.channels[id as usize].site.origin);
        for at in origins.chain(machine.notes.loose_calls.iter().copied()) {
            exposed.extend(code.arity(at.arity).code[at.pc as usize].maker());
        }
        for (group, _) in self.lost_code() {
            code.each_instruction(group, &mut |_, here| exposed.extend(here.maker()));
        }
        if self.is_complete() {
            &private - &exposed
        } else {
            BTreeSet::new()
        }
    }

    /// The calls that start a process which may act on a protocol.
    fn actors(&self) -> BTreeSet<Option<At>> {
        let is_passed_around = self.reaches_protocol(&self.automata.payloads);
        let actor = |stop: &Stop| match &stop.effect {
            Effect::Spawn { function, site, .. }
                if is_passed_around || self.reaches_protocol([function]) =>
            {
                Some(site.origin)
            }
            _ => None,
        };
        self.stops().filter_map(actor).collect()
    }

    /// True if the session may end while a process waits for an outsider. Only a monitor could then
    /// tell whether the session must wait for that process.
    fn may_leave_actor(&self) -> bool {
        // The code that a process hands a channel to may wait in that process too.
        let hands_over = |stop: &Stop| !stop.is_main && !stop.escaping.is_empty();
        self.has(Flags::CHILD_WAITS_UNSEEN)
            || self.report().is_some_and(|it| it.leaves_waiting)
            || self.stops().any(hands_over)
    }

    /// True if the session may end wherever it comes to rest with a process waiting for ever.
    fn needs_no_outsider(&self) -> bool {
        let is_done = |it: &Report| it.complete && it.leaves_waiting && !it.needs_outsider;
        self.report().is_some_and(is_done)
            && self.findings().all(|it| it.kind != FindingKind::Deadlock)
    }

    pub fn describe_growth(&self) -> Option<Datum> {
        let (growth, automata) = (self.report()?.growth?, &self.automata);
        let (kind, site, count) = match growth.cause {
            Cause::Data { site } => ("data", automata.sites[site as usize].0, None),
            Cause::Buffer { channel } => (
                "buffer",
                automata.machine.channels[channel as usize].site,
                None,
            ),
            Cause::Processes { site, count } => (
                "processes",
                automata.sites[site as usize].0,
                Some(count as u32),
            ),
        };
        let more = [
            ("kind", Datum::keyword(kind)),
            ("count", count.into()),
            ("slowing?", growth.is_slowing.into()),
        ];
        Some(describe_site(automata.machine.world, site, more))
    }

    /// Where each unknown size is first used, and the least value for which the result holds.
    fn describe_sizes(&self) -> Datum {
        let machine = &self.automata.machine;
        let least = self.report().into_iter().flat_map(|it| &it.least_sizes);
        let sizes = machine.names.sizes.values().zip(least);
        Datum::list(sizes.map(|(&(site, _), &least)| {
            describe_site(machine.world, site, [("from", Datum::Int(least as i64))])
        }))
    }

    /// The payloads and the channels that the host will have to name. The others are nil.
    fn describe_tables(&self, wants_all: bool) -> [Datum; 2] {
        let (automata, world) = (&self.automata, self.automata.machine.world);
        let traces = self.report().into_iter().flat_map(|report| {
            let of_findings = report.findings.iter().flat_map(|finding| &finding.trace);
            of_findings.chain(report.sites.iter().flat_map(|site| &site.trace))
        });
        let (payloads, channels): (BTreeSet<_>, BTreeSet<_>) =
            traces.map(|event| (event.payload, event.channel)).unzip();
        let payload = |(id, value)| {
            (wants_all || payloads.contains(&Some(id))).then(|| world.describe(value))
        };
        let channel = |(id, info): (_, &crate::evaluate::machine::ChannelInfo)| {
            channels
                .contains(&Some(id))
                .then(|| describe_site(world, info.site, []))
        };
        [
            Datum::list((0..).zip(&automata.payloads).map(payload)),
            Datum::list((0..).zip(automata.machine.channels.values()).map(channel)),
        ]
    }
}

pub fn describe(mut attempt: Attempt, job: &Job) -> Result<Datum> {
    let read_data = attempt
        .automata
        .machine
        .notes
        .vars
        .values()
        .any(|root| !root.is_function);
    let mut escapes = attempt.escapes();
    // A session's plan rests on its findings, and it shows them to no one.
    if job.wants_program && (!escapes.is_empty() || job.premises.entry.is_some()) {
        let gave_up_channels = escapes.iter().any(|(escape, _)| escape.why == Why::Widened);
        needs::drop_guesses(&mut attempt, gave_up_channels);
    }
    needs::doubt_leaks(&mut attempt);
    needs::doubt_after_unseen_waits(&mut attempt, job)?;
    // This may read more vars, so it comes before the notes are taken.
    let unexplored = attempt.unexplored(job, &escapes);
    if let Some(sites) = attempt.outside_waits(&escapes) {
        let assumed = sites.into_iter().map(|it| (it, Assumption::OutsideWait));
        attempt.automata.machine.notes.assumptions.extend(assumed);
        escapes.clear();
    }
    let notes = &attempt.automata.machine.notes;
    let needs_no_sites = job.wants_only_plan
        && attempt.is_flawless()
        && notes.assumptions.is_empty()
        && unexplored.is_empty();
    if let Some((report, _)) = attempt.checked.as_mut().filter(|_| needs_no_sites) {
        report.sites.clear();
    }
    let (automata, machine) = (&attempt.automata, &attempt.automata.machine);
    let sites = automata.sites.iter().filter(|_| !needs_no_sites);
    let (world, notes) = (machine.world, &machine.notes);
    let wants_model = job.wants_program && job.premises.entry.is_none();
    let unchecked = || Datum::map([("complete", false.into()), ("states", Datum::Int(0))]);
    let program = attempt.checked.as_ref().filter(|_| wants_model);
    let program = program
        .map(|(_, checker)| as_json(checker.program()))
        .transpose()?;
    let residuals = attempt
        .report()
        .into_iter()
        .flat_map(|report| &report.residuals);
    let residuals: Result<Vec<_>> = residuals.map(as_json).collect();
    let operation = |(site, operation): &(Site, Operation)| {
        let warns = ("warns?", operation.is_warning().into());
        describe_site(world, *site, [("op", Datum::name_of(operation)), warns])
    };
    let escape = |(escape, _): &(Escape, _)| {
        describe_site(world, escape.site, [("why", Datum::name_of(&escape.why))])
    };
    let escaped = attempt.escaped_channels().into_iter();
    let escaped_links = escaped.filter_map(|id| machine.channels.get_index(id as usize)?.0.link());
    let throws = notes.throws.iter();
    let actors = attempt.actors().into_iter();
    let [payloads, channels] = attempt.describe_tables(wants_model);
    Ok(Datum::sparse_map([
        (
            "checked",
            attempt.report().map_or_else(unchecked, Datum::of),
        ),
        ("program", program.into()),
        ("residuals", Datum::List(residuals?)),
        ("sites", Datum::list(sites.map(operation))),
        ("links", Datum::list(machine.links.iter().map(Datum::of))),
        ("channels", channels),
        ("payloads", payloads),
        ("escapes", Datum::list(escapes.iter().map(escape))),
        ("escaped-links", Datum::list(escaped_links)),
        (
            "unexplored",
            Datum::list(
                unexplored
                    .into_iter()
                    .filter_map(|site| describe_unexplored(world, site)),
            ),
        ),
        (
            "private-makers",
            Datum::list(attempt.private_makers(job.body)),
        ),
        (
            "locked",
            Datum::list(
                notes
                    .locked
                    .iter()
                    .map(|site| describe_site(world, *site, [])),
            ),
        ),
        (
            "throws",
            Datum::list(throws.map(|(site, class)| {
                describe_site(world, *site, [("class", Datum::Object(class.0))])
            })),
        ),
        ("followed", Datum::list(notes.followed.iter().cloned())),
        (
            "unknown-code?",
            notes.flags.contains(Flags::UNKNOWN_CODE).into(),
        ),
        (
            "actors",
            Datum::list(actors.map(|origin| origin.map(|at| describe_origin(world, at)))),
        ),
        (
            "changes-dispatch?",
            attempt.automata.machine.premises.changes_dispatch.into(),
        ),
        (
            "has-metadata?",
            world.classes.suspects.has_metadata.get().into(),
        ),
        ("may-leave-actor?", attempt.may_leave_actor().into()),
        ("needs-no-outsider?", attempt.needs_no_outsider().into()),
        (
            "vars",
            Datum::list(notes.vars.values().map(|root| Datum::Object(root.witness))),
        ),
        (
            "top-level",
            job.premises
                .entry
                .as_ref()
                .map(|_| attempt.describe_top_level())
                .into(),
        ),
        (
            "guessed-count?",
            (machine.premises.entry.as_ref())
                .is_some_and(Surroundings::has_guessed_count)
                .into(),
        ),
        (
            "main-sites",
            Datum::list(
                attempt
                    .report()
                    .into_iter()
                    .flat_map(|it| &it.findings)
                    .map(|it| it.main_site),
            ),
        ),
        (
            "lost-service?",
            attempt.report().is_some_and(|it| it.lost_service).into(),
        ),
        ("counted?", machine.premises.counts.into()),
        (
            "sites-hold?",
            attempt.report().is_some_and(|it| it.sites_hold).into(),
        ),
        (
            "uncounted",
            attempt.uncounted.clone().map(Datum::Text).into(),
        ),
        ("sizes", attempt.describe_sizes()),
        ("growth", attempt.growth.clone().into()),
        ("met-budget?", attempt.met_budget.into()),
        ("needs", needs::needs(&attempt, job)?),
        (
            "assumptions",
            Datum::list(
                notes.assumptions.iter().map(|(site, kind)| {
                    describe_site(world, *site, [("kind", Datum::name_of(kind))])
                }),
            ),
        ),
        ("read-data?", read_data.into()),
    ]))
}
