//! Equal loops under `causal` in which one role takes a job and sends results, in any way.
//!
//! Trying each loop for each job would take exponential time. So a job gets its loop only when it
//! is taken, which is in the order of the queue, and a result leaves its loop once it is sent: its
//! receiver does nothing else in a round, so it cannot tell the loops apart.

use super::causal::Outcome;
use super::derive::Edges;
use super::walk::{Walk, Walked};
use super::{Action, Edge, Kind, Node, Store, Term};

/// Terms, each with how often it occurs in a row.
type Counted = Vec<(Term, u64)>;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Pool {
    /// What the loops repeat. `END` once they may not begin again.
    pub round: Term,
    job: Job,
    loops: u32,
    /// The rounds that must still begin, where the parts are single rounds and not loops.
    unbegun: Counted,
    /// The rounds whose job is in the queue, oldest first.
    waiting: Counted,
    /// The rounds whose job has been taken.
    busy: Counted,
    /// The dequeues of results.
    sent: Counted,
}

/// How every round begins.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Job {
    pub put: Action,
    /// Every round ends with a message to the job's sender, who must wait for a free loop.
    pub answered: bool,
}

fn total(counted: &Counted) -> u64 {
    counted.iter().map(|&(_, count)| count).sum()
}

fn remove_one(counted: &mut Counted, index: usize) {
    counted[index].1 -= 1;
}

fn join_neighbours(counted: &mut Counted) {
    counted.retain(|&(term, count)| term != Term::END && count > 0);
    counted.dedup_by(|later, earlier| {
        let same = later.0 == earlier.0;
        earlier.1 += if same { later.1 } else { 0 };
        same
    });
}

impl Pool {
    pub fn new(round: Term, job: Job, loops: u32, repeats: bool) -> Self {
        let [waiting, busy, sent] = Default::default();
        let (round, unbegun) = match repeats {
            true => (round, Vec::new()),
            false => (Term::END, vec![(round, u64::from(loops))]),
        };
        Self {
            round,
            job,
            loops,
            unbegun,
            waiting,
            busy,
            sent,
        }
    }

    /// What is left of the rounds that have begun or must, each with its number.
    pub fn owed(&self) -> impl Iterator<Item = (Term, u64)> {
        let all = [&self.waiting, &self.busy, &self.sent, &self.unbegun];
        all.into_iter().flatten().copied()
    }

    pub fn owed_mut(&mut self) -> impl Iterator<Item = &mut Term> {
        self.lists().into_iter().flatten().map(|(term, _)| term)
    }

    fn lists(&mut self) -> [&mut Counted; 4] {
        [
            &mut self.waiting,
            &mut self.busy,
            &mut self.sent,
            &mut self.unbegun,
        ]
    }

    pub fn heap_bytes(&self) -> usize {
        let room = self.waiting.capacity() + self.busy.capacity() + self.sent.capacity();
        size_of::<Self>() + room * size_of::<(Term, u64)>()
    }
}

impl Store {
    pub(super) fn pool(&mut self, mut pool: Pool) -> Term {
        pool.busy.sort_unstable();
        pool.sent.sort_unstable();
        pool.lists().into_iter().for_each(join_neighbours);
        if pool.round == Term::END && pool.owed().next().is_none() {
            return Term::END;
        }
        self.intern(Node::Pool(Box::new(pool)))
    }
}

impl Walk<'_> {
    pub(super) fn overtake_pool(&mut self, pool: Pool, action: Action) -> Walked<Outcome> {
        let put = pool.job.put;
        let edges = if action == put {
            self.put_job(&pool)?
        } else if put.dequeue() == Some(action) {
            self.take_job(&pool, action)?
        } else {
            self.work(&pool, action)?
        };
        Ok((edges, self.pass_pool(pool, action)?))
    }

    /// The pool with a loop to spare: as it is, or else without a round that may stop.
    fn with_room(&mut self, pool: &Pool, in_use: u64) -> Walked<Vec<Pool>> {
        if in_use < u64::from(pool.loops) {
            return Ok(vec![pool.clone()]);
        }
        let mut pools = Vec::new();
        for (index, &(part, _)) in pool.busy.iter().enumerate() {
            if self.stops(part)? {
                let mut next = pool.clone();
                remove_one(&mut next.busy, index);
                pools.push(next);
            }
        }
        Ok(pools)
    }

    /// For each of the pools and each edge of a part, the pool that `place` makes of them.
    fn lift(
        &mut self,
        pools: &[Pool],
        own: &Edges,
        place: impl Fn(&mut Pool, Term),
    ) -> Walked<Edges> {
        let mut edges = Edges::new();
        for pool in pools {
            for &Edge { guard, to } in own {
                self.spend(1 + pool.waiting.len() / 64)?;
                let mut next = pool.clone();
                place(&mut next, to);
                let to = self.store.pool(next);
                edges.push(Edge { guard, to });
            }
        }
        Ok(edges)
    }

    fn put_job(&mut self, pool: &Pool) -> Walked<Edges> {
        let Job { put, answered } = pool.job;
        let queued = put.kind == Kind::Send;
        let needs_loop = answered || !queued;
        let in_use = total(&pool.waiting) + total(&pool.busy);
        let pools = self.with_room(pool, if needs_loop { in_use } else { 0 })?;
        let round = pool.unbegun.first().map_or(pool.round, |it| it.0);
        let (own, _) = self.overtake(round, put)?;
        self.lift(&pools, &own, |next, rest| {
            if !next.unbegun.is_empty() {
                remove_one(&mut next.unbegun, 0);
            }
            let list = if queued {
                &mut next.waiting
            } else {
                &mut next.busy
            };
            list.push((rest, 1));
        })
    }

    fn take_job(&mut self, pool: &Pool, take: Action) -> Walked<Edges> {
        let Some(&(oldest, _)) = pool.waiting.first() else {
            return Ok(Edges::new());
        };
        let pools = self.with_room(pool, total(&pool.busy))?;
        let (own, _) = self.overtake(oldest, take)?;
        self.lift(&pools, &own, |next, rest| {
            remove_one(&mut next.waiting, 0);
            next.busy.push((rest, 1));
        })
    }

    fn work(&mut self, pool: &Pool, action: Action) -> Walked<Edges> {
        let mut edges = Edges::new();
        let apart = action.dequeue().filter(|it| it.to != pool.job.put.from);
        for (index, &(part, _)) in pool.busy.iter().enumerate() {
            for Edge { guard, to } in self.overtake(part, action)?.0 {
                self.spend(1 + pool.waiting.len() / 64)?;
                let mut next = pool.clone();
                remove_one(&mut next.busy, index);
                let rest = match apart {
                    Some(take) => self.set_apart(&mut next, to, take)?,
                    None => to,
                };
                next.busy.push((rest, 1));
                let to = self.store.pool(next);
                edges.push(Edge { guard, to });
            }
        }
        for (index, &(take, _)) in pool.sent.iter().enumerate() {
            let (own, _) = self.overtake(take, action)?;
            if !own.is_empty() {
                let pools = [pool.clone()];
                edges.extend(self.lift(&pools, &own, |next, _| remove_one(&mut next.sent, index))?);
            }
        }
        Ok(edges)
    }

    /// What is left of a round once the dequeue of the result that it just sent is in `sent`.
    fn set_apart(&mut self, pool: &mut Pool, part: Term, take: Action) -> Walked<Term> {
        let [Edge { guard, to }] = self.overtake(part, take)?.0[..] else {
            return Ok(part);
        };
        pool.sent.push((self.store.act(take, guard), 1));
        Ok(to)
    }

    fn pass_pool(&mut self, mut pool: Pool, action: Action) -> Walked<Option<Term>> {
        for term in pool.owed_mut() {
            match self.overtake(*term, action)?.1 {
                Some(left) => *term = left,
                None => return Ok(None),
            }
        }
        pool.round = self.overtake(pool.round, action)?.1.unwrap_or(Term::END);
        Ok(Some(self.store.pool(pool)))
    }
}
