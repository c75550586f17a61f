//! States what holds in every run of the net, as constraints on how often each transition fires.
//!
//! The core is the *state equation*: a place holds what it started with, plus what was added, minus
//! what was taken. The rest rules out solutions that no order of the transitions could bring about.

use rustc_hash::FxHashMap;

use super::causes::Causes;
use super::net::{Count, Net, Place, PlaceId, Port, Transition};
use super::outline::Move;
use crate::check::arithmetic::{Bound, Case, Solver, Sum, Variable};
use crate::check::format::program::{Amount, Buffer, Filling, LocalId, Offer, Tables};

pub struct Equations<'a> {
    pub tables: &'a Tables,
    pub net: &'a Net<'a>,
    pub solver: Solver,
    /// How often each transition has fired.
    pub fired: Vec<Variable>,
    pub sizes: Vec<Variable>,
    pub least_sizes: Vec<u64>,
    contents: Vec<Sum>,
    /// For each end of a port, the processes that offer there. The flag is true for puts.
    pub offers: FxHashMap<(Port, bool), Vec<(PlaceId, LocalId)>>,
    causes: Causes<'a>,
}

impl<'a> Equations<'a> {
    pub fn new(tables: &'a Tables, net: &'a Net<'a>, max_work: usize) -> Self {
        let mut solver = Solver::new(max_work);
        let fired: Vec<_> = net.transitions.iter().map(|_| solver.natural()).collect();
        let mut equations = Self {
            tables,
            net,
            causes: Causes::new(net, fired.clone()),
            fired,
            sizes: tables.sizes.iter().map(|_| solver.natural()).collect(),
            least_sizes: least_sizes(tables, net),
            solver,
            contents: Vec::new(),
            offers: FxHashMap::default(),
        };
        for (&size, &least) in equations.sizes.iter().zip(&equations.least_sizes) {
            let bound = equations.solver.at_least(Sum::of([size]), least as i64);
            equations.solver.require(bound);
        }
        equations.find_offers();
        equations.add_state_equation();
        equations.add_rules_of_ports();
        equations.causes.add_loops(&mut equations.solver);
        equations
    }

    fn find_offers(&mut self) {
        for (place, state, watched) in self.net.processes() {
            for branch in self.tables.op(state).branches() {
                let (channel, puts) = match branch.offer {
                    Offer::Put { channel, stage, .. } if stage.may_wait() => (channel, true),
                    Offer::Take { channel } => (channel, false),
                    _ => continue,
                };
                let end = (self.net.port(channel, watched), puts);
                let offers = self.offers.entry(end).or_default();
                offers.extend((offers.last() != Some(&(place, state))).then_some((place, state)));
            }
        }
    }

    fn add_state_equation(&mut self) {
        let mut contents = vec![Sum::default(); self.net.places.len()];
        for &place in &self.net.start {
            contents[place as usize].constant += 1;
        }
        let mut fillings = Vec::new();
        for (transition, &fired) in self.net.transitions.iter().zip(&self.fired) {
            let from = transition.mover.map(|(from, _)| from);
            for place in from.into_iter().chain(transition.takes) {
                contents[place as usize].terms.push((fired, -1));
            }
            for &place in transition.gives.iter().chain(&transition.next) {
                contents[place as usize].terms.push((fired, 1));
            }
            for &(place, source) in &transition.fills {
                let filled = self.solver.natural();
                contents[place as usize].terms.push((filled, 1));
                fillings.push((transition, fired, filled, source));
            }
        }
        for content in contents {
            let content = self.solver.name(content);
            let bound = self.solver.at_least(content.clone(), 0);
            self.solver.require(bound);
            self.contents.push(content);
        }
        for (transition, fired, filled, source) in fillings {
            self.add_filling(transition, fired, filled, source);
        }
    }

    /// Says how many messages of one kind a transition has put into the channels that it made.
    fn add_filling(
        &mut self,
        transition: &Transition,
        fired: Variable,
        filled: Variable,
        source: Option<PlaceId>,
    ) {
        let port = transition.port.expect("a new channel has a port");
        self.solver.focus = transition.next.unwrap_or_default();
        let (times, filled) = (Sum::of([fired]), Sum::of([filled]));
        let never = vec![
            self.solver.none(times.clone()),
            self.solver.none(filled.clone()),
        ];
        let mut cases = vec![vec![self.solver.some(times)]];
        match (self.tables.channel(port.channel).starts_with, source) {
            // Large factors multiply as the simplex works, so they are used only where needed.
            (Some(Filling::Count(Amount { size: None, plus })), _) if !port.is_single => {
                let terms = vec![(fired, plus.max(0))];
                let both = self.equal(filled, Sum { terms, constant: 0 });
                return both.into_iter().for_each(|it| self.solver.require(it));
            }
            _ if !port.is_single => {}
            (Some(Filling::Count(amount)), _) => {
                let count = self.amount(amount);
                if amount.plus < 0 {
                    let empty = [count.clone(), filled.clone()].map(|it| self.solver.none(it));
                    cases.push(empty.into());
                }
                cases[0].extend(self.equal(filled, count));
            }
            (_, Some(source)) => match self.net.places[source as usize] {
                Place::Message(port, ..) if port.is_single => {
                    cases[0].extend(self.equal(filled, self.content(source)));
                }
                _ => cases[0].push(self.solver.none(filled - self.content(source))),
            },
            _ => {}
        }
        cases.insert(0, never);
        self.solver.require_any(cases);
    }

    fn add_rules_of_ports(&mut self) {
        for (id, place) in (0..).zip(&self.net.places) {
            let own = self.content(id);
            self.solver.focus = id;
            match *place {
                Place::Count(port, Count::Made | Count::Closed) if port.is_single => {
                    let once = self.solver.at_most(own, 1);
                    self.solver.require(once);
                }
                // No put is left waiting then, and a later one fails.
                Place::Count(port, Count::Drained) if self.stays_drained(port) => {
                    let empty = self.solver.none(self.messages(port));
                    self.solver.require_if(own, vec![vec![empty]]);
                }
                _ => {}
            }
        }
        let mut ports: Vec<_> = self.net.messages.keys().copied().collect();
        ports.sort_unstable();
        ports
            .into_iter()
            .for_each(|port| self.add_rules_of_buffer(port));
    }

    fn add_rules_of_buffer(&mut self, port: Port) {
        let channel = self.tables.channel(port.channel);
        let traffic = &self.net.outline.traffic[&port.channel];
        let has_stages = self
            .net
            .find(&Place::Count(port, Count::Reserved))
            .is_some();
        let is_bounded = port.is_single && !has_stages && !traffic.has_unusual_puts;
        let most = match channel.buffer {
            Buffer::None if !has_stages => Some(Sum::default()),
            Buffer::Promise => None,
            _ => self.capacity(port).filter(|_| is_bounded),
        };
        if let Some(most) = most {
            let fits = self.solver.none(self.messages(port) - most);
            self.solver.require(fits);
        }
        // A buffer loses a message only when it has another.
        if matches!(channel.buffer, Buffer::Dropping | Buffer::Sliding) && !traffic.may_escape {
            let messages = self.net.messages[&port].iter();
            let all = messages.flat_map(|&place| &self.causes.consumers[place as usize]);
            let (lost, taken): (Vec<usize>, _) =
                all.partition(|&&it| self.net.transitions[it].mover.is_none());
            let kept = self.solver.some(self.messages(port) + self.times(taken));
            self.solver.require_if(self.times(lost), vec![vec![kept]]);
        }
    }

    /// Whether a take that finds the port closed and empty shows that no put waits from then on.
    pub fn stays_drained(&self, port: Port) -> bool {
        port.is_single && !self.net.outline.traffic[&port.channel].has_unusual_puts
    }

    fn equal(&mut self, a: Sum, b: Sum) -> [Bound; 2] {
        let gap = a - b;
        [self.solver.at_least(gap.clone(), 0), self.solver.none(gap)]
    }

    fn amount(&self, Amount { size, plus }: Amount) -> Sum {
        Sum::of(size.map(|size| self.sizes[size as usize])) + plus
    }

    /// How many messages a port's buffer holds at most, unless it never fills.
    pub fn capacity(&self, port: Port) -> Option<Sum> {
        let channel = self.tables.channel(port.channel);
        match channel.unknown_size {
            Some(amount) => Some(self.amount(amount)),
            None => (!channel.is_endless() && channel.starts_with.is_none())
                .then(|| (channel.size as i64).into()),
        }
    }

    pub fn times(&self, transitions: impl IntoIterator<Item = usize>) -> Sum {
        Sum::of(transitions.into_iter().map(|index| self.fired[index]))
    }

    pub fn content(&self, place: PlaceId) -> Sum {
        self.contents[place as usize].clone()
    }

    pub fn content_of(&self, place: &Place) -> Sum {
        let place = self.net.find(place);
        place.map_or_else(Sum::default, |place| self.content(place))
    }

    pub fn count(&self, port: Port, count: Count) -> Sum {
        self.content_of(&Place::Count(port, count))
    }

    pub fn messages(&self, port: Port) -> Sum {
        let places = self.net.messages.get(&port).into_iter().flatten();
        places.map(|&place| self.content(place)).sum()
    }

    /// How many processes offer at one end of a port.
    pub fn offering(&self, port: Port, puts: bool) -> Sum {
        let offers = self.offers.get(&(port, puts)).into_iter().flatten();
        offers.map(|&(place, _)| self.content(place)).sum()
    }

    /// False only if no run reaches a state in which the case holds.
    pub fn may_hold(&mut self, case: Case) -> bool {
        self.solver
            .may_hold(&case, &|solver| self.causes.refine(solver))
    }
}

/// A buffer holds at least one message, and where the host allows it, so does a pool have at least
/// one process.
fn least_sizes(tables: &Tables, net: &Net) -> Vec<u64> {
    let mut least = vec![0; tables.sizes.len()];
    let mut raise = |amount: Amount| {
        if let Some(size) = amount.size {
            let own = &mut least[size as usize];
            *own = (1 - amount.plus).max(*own as i64) as u64;
        }
    };
    tables
        .channels
        .iter()
        .filter_map(|it| it.unknown_size)
        .for_each(&mut raise);
    for (&state, steps) in &net.outline.steps {
        let holds = tables.states[state as usize].holds.iter();
        let spawns = steps.iter().any(|it| matches!(it.kind, Move::Spawn(_)));
        for &channel in holds.filter(|_| spawns) {
            if let Some(Filling::Count(amount)) = tables.channel(channel).starts_with {
                let size = amount
                    .size
                    .filter(|&it| tables.sizes[it as usize].may_size_pool);
                raise(Amount { size, plus: 0 });
            }
        }
    }
    least
}
