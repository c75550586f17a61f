//! Finds the strongly connected components of a graph.
//!
//! This is Tarjan's algorithm with an explicit stack, since a path may be millions of nodes long.

use std::ops::Range;

const UNSEEN: u32 = 0;
const DONE: u32 = u32::MAX;

/// One node on the path of the depth-first search.
struct Frame {
    node: u32,
    order: u32,
    next_edge: u32,
    /// An edge leaves the component, from this node or from one that was reached through it.
    exits: bool,
}

/// Calls `visit` with each component among `nodes`, and with whether it is terminal. A component is
/// terminal if no edge leaves it. Each is visited after the components that it leads to.
///
/// `edge(node, i)` gives the target of a node's i-th edge, which may lie outside `nodes`.
pub fn for_each_component(
    nodes: Range<u32>,
    edge: impl Fn(u32, u32) -> Option<u32>,
    mut visit: impl FnMut(&mut [u32], bool),
) {
    let at = |node: u32| (node - nodes.start) as usize;
    let mut low = vec![UNSEEN; nodes.len()];
    let mut open = Vec::new();
    let mut frames: Vec<Frame> = Vec::new();
    for root in nodes.clone() {
        let mut entering = (low[at(root)] == UNSEEN).then_some(root);
        loop {
            if let Some(node) = entering.take() {
                open.push(node);
                let order = open.len() as u32;
                low[at(node)] = order;
                frames.push(Frame {
                    node,
                    order,
                    next_edge: 0,
                    exits: false,
                });
            }
            let Some(frame) = frames.last_mut() else {
                break;
            };
            let mut least = low[at(frame.node)];
            while let Some(target) = edge(frame.node, frame.next_edge) {
                let in_range = nodes.contains(&target);
                match if in_range { low[at(target)] } else { DONE } {
                    DONE => frame.exits = true,
                    UNSEEN => {
                        // This edge is examined again once its target is finished.
                        entering = Some(target);
                        break;
                    }
                    reached => least = least.min(reached),
                }
                frame.next_edge += 1;
            }
            low[at(frame.node)] = least;
            if entering.is_some() {
                continue;
            }
            let (order, exits) = (frame.order, frame.exits);
            frames.pop();
            if least == order {
                let members = &mut open[order as usize - 1..];
                members.iter().for_each(|&member| low[at(member)] = DONE);
                visit(members, !exits);
                open.truncate(order as usize - 1);
            } else if let Some(parent) = frames.last_mut() {
                parent.exits |= exits;
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn components_come_successors_first_and_know_if_they_are_terminal() {
        let edges: [&[u32]; 6] = [&[1], &[2, 3], &[0], &[4], &[3], &[9]];
        let mut found = Vec::new();
        for_each_component(
            0..6,
            |node, i| edges[node as usize].get(i as usize).copied(),
            |members, terminal| found.push((members.to_vec(), terminal)),
        );
        let expected = [(vec![3, 4], true), (vec![0, 1, 2], false), (vec![5], false)];
        assert_eq!(found, expected);
    }
}
