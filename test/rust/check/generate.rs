//! Generates a small random program and a protocol for it from a seed.

use fastrand::Rng;
use serde_json::{Value, json};

use crate::support::{act, of};

const PAIRS: [&str; 4] = ["ab", "cd", "bc", "da"];

pub struct Case {
    pub term: Value,
    pub program: Value,
}

struct Generator {
    rng: Rng,
    /// Whether to escape, link and make channels, which the naive explorer does not know.
    rich: bool,
    /// The current process has parked puts. It then gets no choices, because the checker may merge
    /// a choice with the step before it, and the naive explorer does not.
    parks: bool,
    channels: Vec<Value>,
    /// How many channels are not pooled. They come first, and begin with the linked ones.
    fixed: usize,
    linked: usize,
    states: Vec<Value>,
    site_offset: usize,
}

pub fn case(seed: u64, rich: bool) -> Case {
    let mut rng = Rng::with_seed(seed);
    let (fixed, session) = (rng.usize(2..=5), rng.usize(..5) > 0);
    let mut g = Generator {
        linked: if session {
            rng.usize(1..=fixed.min(4))
        } else {
            0
        },
        rng,
        rich,
        parks: false,
        site_offset: 0,
        channels: Vec::new(),
        fixed,
        states: vec![json!({"op": "end"})],
    };
    for at in 0..fixed {
        let channel = g.channel((at < g.linked).then_some(at));
        g.channels.push(channel);
    }
    let mut main = if g.chance(4) {
        g.shutdown()
    } else {
        g.process()
    };
    for _ in 0..g.rng.usize(1..=3) {
        let child = g.process();
        for _ in 0..1 + usize::from(g.chance(8)) {
            g.states
                .push(json!({"op": "spawn", "child": child, "to": main}));
            main = g.states.len() - 1;
        }
    }
    let term = g.protocol();
    let sites: Vec<Value> = (0..g.states.len())
        .map(|_| json!({"dynamic": g.chance(30)}))
        .collect();
    let link = |pair: &&str| json!({"from": &pair[..1], "to": &pair[1..]});
    let carried = if rich {
        vec![g.rng.usize(..fixed)]
    } else {
        vec![]
    };
    let program = json!({
        "leaves_parked": seed % 5 < 3, "enqueues_at_close": seed % 7 < 4,
        "version": 1, "session": session, "main": main, "budget": 5000,
        "lenient": g.chance(4), "sites": sites, "channels": g.channels, "states": g.states,
        "links": PAIRS[..g.linked].iter().map(link).collect::<Vec<_>>(),
        "payloads": [{}, {"is": ["Long"]}, {"is": ["String"]}, {"is": ["Long"], "holds": carried}],
    });
    Case { term, program }
}

impl Generator {
    fn chance(&mut self, one_in: usize) -> bool {
        self.rng.usize(..one_in) == 0
    }

    fn channel(&mut self, link: Option<usize>) -> Value {
        let buffer = match self.rng.usize(..14) {
            0 => "dropping",
            1 => "sliding",
            2 => "promise",
            3..8 => "none",
            _ => "fixed",
        };
        let size = self.rng.usize(1..=2) * usize::from(buffer != "none");
        json!({"buffer": buffer, "size": size, "link": link})
    }

    fn action(&mut self, link: usize) -> Value {
        let op = match (self.rng.usize(..7), self.channels[link]["buffer"] == "none") {
            (0, _) => "close",
            (_, true) => "sync",
            (1..3, _) => "send",
            (3..5, _) => "receive",
            _ => "async",
        };
        let mut action = act(op, PAIRS[link]);
        if action.get("sort").is_some() && self.chance(6) {
            action["sort"] = json!("String");
        }
        action
    }

    /// Everything on one link, in any order.
    fn anything(link: usize) -> Value {
        let all = ["sync", "send", "receive", "close"].map(|op| act(op, PAIRS[link]));
        of("star", [of("alt", all)])
    }

    /// Messages on one link, and then its close.
    fn stream(&mut self, link: usize) -> Value {
        let times = ["star", "star", "optional"][self.rng.usize(..3)];
        let sends = of(
            "cat",
            [
                of(times, [act("send", PAIRS[link])]),
                act("close", PAIRS[link]),
            ],
        );
        of("par", [sends, of("star", [act("receive", PAIRS[link])])])
    }

    fn term(&mut self, links: &[usize], depth: usize) -> Value {
        let link = links[self.rng.usize(..links.len())];
        let op = match self.rng.usize(..if depth == 0 { 3 } else { 10 }) {
            0 => return Self::anything(link),
            1..3 => return self.action(link),
            3..6 => "cat",
            6 => "alt",
            7 => "par",
            8 => "optional",
            _ => "star",
        };
        of(op, [0, 1].map(|_| self.term(links, depth - 1)))
    }

    fn protocol(&mut self) -> Value {
        let mut links: Vec<usize> = (0..self.linked).collect();
        self.rng.shuffle(&mut links);
        if links.is_empty() {
            return of("cat", []);
        }
        let style = self.rng.usize(..5);
        let size = if style == 0 { 4 } else { self.rng.usize(1..=2) };
        let parts: Vec<Value> = links
            .chunks(size)
            .map(|group| match self.rng.usize(..5) {
                0..2 => of("par", group.iter().map(|&link| Self::anything(link))),
                2 => of("par", group.iter().map(|&link| self.stream(link))),
                _ => self.term(group, 2),
            })
            .collect();
        of(["cat", "cat", "causal", "par", "par"][style], parts)
    }

    /// A process keeps to a few channels, so that some processes are independent.
    fn process(&mut self) -> usize {
        let mut mine: Vec<usize> = (0..2).map(|_| self.rng.usize(..self.fixed)).collect();
        if !self.rich || !self.chance(4) {
            return self.automaton(&mine, &[]);
        }
        // It makes a channel, and shares it with a child.
        let (new, mut slots) = (self.states.len(), Vec::new());
        self.states.push(Value::Null);
        let mut channel = self.channel(None);
        channel["pooled"] = json!(true);
        let (seed, again) = (self.rng.u64(..), self.chance(3));
        mine.push(0);
        for _ in 0..3 {
            let id = self.channels.len();
            self.channels.push(channel.clone());
            mine[2] = id;
            // Each slot has the same automata, at the same sites.
            self.site_offset = self.states.len() - (new + 1);
            self.rng.seed(seed);
            let child = self.automaton(&[id], &[id]);
            let parent = self.automaton(&mine, &[id]);
            if again {
                let last = self.states.last_mut().unwrap();
                *last = json!({"op": "choice", "to": [0, new]});
            }
            self.states
                .push(json!({"op": "spawn", "child": child, "to": parent, "holds": [id]}));
            slots.push(json!({"channel": id, "to": self.states.len() - 1}));
        }
        self.site_offset = 0;
        self.states[new] = json!({"op": "new", "slots": slots});
        new
    }

    /// A process that closes a channel while its children may be blocked on putting there.
    fn shutdown(&mut self) -> usize {
        let channel = self.rng.usize(..self.linked.max(1));
        (
            self.channels[channel]["buffer"],
            self.channels[channel]["size"],
        ) = (json!("fixed"), json!(1));
        let add = |g: &mut Self, mut state: Value| {
            state["site"] = json!(g.states.len());
            g.states.push(state);
            g.states.len() - 1
        };
        let then = if self.chance(2) { 0 } else { self.process() };
        let mut first = add(self, json!({"op": "close", "channel": channel, "to": then}));
        for _ in 0..self.rng.usize(1..=2) {
            let (payload, parked) = ([0, 1, 1, 1, 2][self.rng.usize(..5)], self.chance(3));
            let put = json!({"op": "put", "channel": channel, "payload": payload, "parked": parked,
                             "to": 0, "closed": 0});
            let child = add(self, json!({"op": "select", "branches": [put]}));
            for _ in 0..self.rng.usize(1..=2) {
                first = add(self, json!({"op": "spawn", "child": child, "to": first}));
            }
        }
        first
    }

    fn automaton(&mut self, mine: &[usize], holds: &[usize]) -> usize {
        let (first, length) = (self.states.len(), self.rng.usize(1..=4));
        self.parks = self.chance(5);
        for at in first..first + length {
            let mut next = |g: &mut Self| match g.rng.usize(..12) {
                0 => g.rng.usize(first..first + length),
                1 => 0,
                _ if at + 1 < first + length => at + 1,
                2..4 => first,
                _ => 0,
            };
            let mut state = self.op(mine, &mut next);
            (state["site"], state["holds"]) = (json!(at - self.site_offset), json!(holds));
            self.states.push(state);
        }
        first
    }

    fn op(&mut self, mine: &[usize], next: &mut dyn FnMut(&mut Self) -> usize) -> Value {
        let channel = mine[self.rng.usize(..mine.len())];
        let unlinked = (self.linked..self.fixed).contains(&channel);
        match self.rng.usize(..if self.rich { 66 } else { 60 }) {
            0..6 => json!({"op": "close", "channel": channel, "to": next(self)}),
            6..11 if !self.parks => json!({"op": "choice", "to": [next(self), next(self)]}),
            11 if self.linked > 0 => json!({"op": "abort"}),
            12 => json!({"op": "nil-put", "to": next(self)}),
            60..63 => json!({"op": "escape", "channels": [channel], "to": next(self)}),
            63 if self.linked > 0 => json!({"op": "escape", "protocols": [0], "to": next(self)}),
            64.. if self.linked > 0 && unlinked => {
                let link = self.rng.usize(..self.linked);
                json!({"op": "link", "channel": channel, "link": link, "to": next(self)})
            }
            _ => {
                let count = if self.chance(4) { 2 } else { 1 };
                let branches = (0..count).map(|at| self.branch(mine, at > 0, next));
                json!({"op": "select", "branches": branches.collect::<Vec<_>>()})
            }
        }
    }

    fn branch(
        &mut self,
        mine: &[usize],
        extra: bool,
        next: &mut dyn FnMut(&mut Self) -> usize,
    ) -> Value {
        let channel = mine[self.rng.usize(..mine.len())];
        let mut branch = match self.rng.usize(..if extra { 7 } else { 4 }) {
            0..2 => {
                let payload = [0, 1, 1, 1, 1, 1, 1, 2, 3, 3][self.rng.usize(..10)];
                let parked = self.parks && self.chance(2);
                json!({"op": "put", "channel": channel, "payload": payload, "parked": parked})
            }
            2..4 => {
                json!({"op": "take", "channel": channel, "on": [{"payload": 2, "to": next(self)}]})
            }
            4 => json!({"op": "wait"}),
            _ => json!({"op": "default"}),
        };
        (branch["to"], branch["closed"]) = (json!(next(self)), json!(next(self)));
        branch
    }
}
