//! Reading and writing Aldebaran files, including malformed ones.

use entente::lts::aldebaran::{outline, read, write};
use entente::lts::{Edge, Graph, Label};
use entente::protocol::Kind;
use fastrand::Rng;

use crate::machines;

const CLEAN: &str =
    "des (0,3,3)\n(0,\"!(Long,a,w[0 1])\",1)\n(1,\"?(a,w[0 1])\",2)\n(2,\"tau\",0)\n";

#[test]
fn a_file_reads_the_same_however_it_was_saved() {
    let variants = [
        CLEAN.to_owned(),
        CLEAN.replace('\n', "\r\n"),
        CLEAN.replace('\n', "\r"),
        CLEAN.replace('\n', " \t\n\n  "),
        CLEAN.replace(',', " , ").replace('(', " ( "),
        CLEAN.replace('"', ""),
        CLEAN.replace("des ", "DES"),
        CLEAN.replace("[0 1]", "[0][1]"),
        CLEAN.replace("[0 1]", "[0, 1]"),
        format!("\u{feff}{}", CLEAN.trim_end()),
    ];
    for variant in variants {
        assert_eq!(write(&read(&variant).unwrap()), CLEAN, "{variant:?}");
    }
}

#[test]
fn errors_name_the_cause() {
    let cases = [
        ("\n \n", "empty"),
        ("(0,a,1)", "line 1, `(0,a,1)`: expected the header"),
        (
            "des (0,2,2)\n(0,a,1)",
            "it says 2 transitions, and there are 1",
        ),
        (
            "des (0,0,2)\n(0,a,1)",
            "it says 0 transitions, and there are 1",
        ),
        (
            "des (0,1,2)\r\n\r\n(0,a,2)",
            "line 3, `(0,a,2)`: the header disagrees with state 2",
        ),
        ("des (2,0,2)", "the header disagrees with state 2"),
        ("des (0,1,2)\n(0,\"a,1)", "no closing quote"),
        ("des (0,1,3)\n(0,\"a\",1) (1,\"b\",2)", "more than one"),
        ("des (0,1,2)\n(0,,1)", "the label is missing"),
        ("des (0,1,2)\n(-1,a,1)", "`-1` is not a number"),
        ("des (0,1,2)\n(0,a,1", "expected a transition"),
    ];
    for (text, cause) in cases {
        let error = read(text).unwrap_err();
        assert!(error.message().contains(cause), "{text:?} gave {error}");
    }
}

#[test]
fn memory_follows_the_body_and_not_the_header() {
    let graph = read("des (4000000000,2,4000000001)\n(4000000000,a,7)\n(3,b,7)").unwrap();
    assert_eq!(outline(&graph), "des (1,1,2)\n(1,\"a\",0)");
}

#[test]
fn terminate_marks_accepting_states() {
    let graph = read("des (0,3,4)\n(0,a,1)\n(0,b,2)\n(1,Terminate,3)").unwrap();
    let accepting: Vec<bool> = (0..graph.states()).map(|s| graph.accepting(s)).collect();
    assert_eq!(accepting, [false, true, false]);
}

#[test]
fn machines_read_back_the_same() {
    let mut rng = Rng::with_seed(1);
    for _ in 0..500 {
        let graph = machines::random(&mut rng, 6, 6);
        let back = read(&write(&graph)).unwrap();
        assert_eq!(outline(&back), outline(&graph));
        assert!((0..graph.states()).all(|s| graph.accepting(s) == back.accepting(s)));
    }
}

#[test]
fn awkward_labels_read_back_the_same() {
    const PIECES: [&str; 17] = [
        "w", "0", " ", ",", "\"", "(", ")", "[", "]", "[0 1]", "\n", "\r", "\\", "u", "002c", "★",
        "C",
    ];
    let mut rng = Rng::with_seed(2);
    let mut text = || String::from_iter((0..rng.u8(1..6)).map(|_| PIECES[rng.usize(..17)]));
    for round in 0..20_000 {
        let (kind, sort) = [(Kind::Send, Some(text())), (Kind::Close, None)][round % 2].clone();
        let (from, to) = (text(), text());
        for label in [
            Label::Action {
                kind,
                sort,
                from,
                to,
            },
            Label::Other(text()),
        ] {
            let labels = [label];
            let edges = vec![(0, Edge::default())];
            let graph = Graph::from_transitions(0, &labels, edges, |_, _| false).unwrap();
            assert_eq!(read(&write(&graph)).unwrap().labels(), labels);
            assert_eq!(read(&outline(&graph)).unwrap().labels(), labels);
        }
    }
}
