//! Makes a class call static methods of ours in place of some others, such as `Thread.sleep`.
//!
//! The simulator needs this because a call into Java has no var that could be rebound. Each call is
//! overwritten by one of the same length and the same effect on the stack, and the constant pool
//! only grows. So offsets, line numbers and stack maps all stay valid. The layout of a class file
//! is in chapter 4 of the Java Virtual Machine Specification.

use serde::Deserialize;

use super::decode::{INVOKEVIRTUAL, Method, NOP, Reader};

const INVOKESTATIC: u8 = 184;
const INVOKEINTERFACE: u8 = 185;

const UTF8: u8 = 1;
const CLASS: u8 = 7;
const METHOD: u8 = 10;
const INTERFACE_METHOD: u8 = 11;
const NAME_AND_TYPE: u8 = 12;

/// Where the number of constants is, after the magic number and the version.
const POOL_START: usize = 8;

/// Which calls to redirect. All names are in the JVM's internal form.
#[derive(Deserialize)]
pub struct Redirects {
    /// The class that has the replacements.
    pub target: String,
    /// A class whose name starts with one of these is left alone.
    pub spared: Vec<String>,
    pub calls: Vec<Redirect>,
}

#[derive(Deserialize)]
pub struct Redirect {
    pub owner: String,
    pub name: String,
    pub descriptor: String,
    /// The replacement has the same name. It takes the receiver, if there is one, first.
    pub new_descriptor: String,
    /// Unless this is empty, only a class that has one of these texts is changed.
    pub texts: Vec<String>,
}

/// A constant pool. Each entry is its tag and its bytes.
struct Pool<'a>(Vec<(u8, &'a [u8])>);

fn number_at(bytes: &[u8], at: usize) -> Option<usize> {
    Some(u16::from_be_bytes(*bytes.get(at..)?.first_chunk()?).into())
}

impl<'a> Pool<'a> {
    fn read(reader: &mut Reader<'a>, count: usize) -> Option<Self> {
        let mut entries: Vec<(u8, &[u8])> = vec![(0, &[])];
        while entries.len() < count {
            let tag = reader.unsigned(1)? as u8;
            let length = match tag {
                UTF8 => reader.unsigned(2)? as usize,
                CLASS | 8 | 16 | 19 | 20 => 2,
                15 => 3,
                3 | 4 | 9..=NAME_AND_TYPE | 17 | 18 => 4,
                5 | 6 => 8,
                _ => return None,
            };
            entries.push((tag, reader.take(length)?));
            // A long or a double takes two places.
            if matches!(tag, 5 | 6) {
                entries.push((0, &[]));
            }
        }
        Some(Self(entries))
    }

    fn entry(&self, index: usize, tag: u8) -> Option<&'a [u8]> {
        self.0.get(index).filter(|it| it.0 == tag).map(|it| it.1)
    }

    /// The text to which an entry's bytes refer at this offset.
    fn text(&self, entry: &[u8], at: usize) -> Option<&'a [u8]> {
        self.entry(number_at(entry, at)?, UTF8)
    }

    fn texts(&self) -> impl Iterator<Item = &'a [u8]> {
        self.0.iter().filter(|it| it.0 == UTF8).map(|it| it.1)
    }

    /// The owner, name and descriptor of the method at this index.
    fn method(&self, index: usize) -> Option<[&'a [u8]; 3]> {
        let method = (self.entry(index, METHOD)).or_else(|| self.entry(index, INTERFACE_METHOD))?;
        let owner = self.entry(number_at(method, 0)?, CLASS)?;
        let member = self.entry(number_at(method, 2)?, NAME_AND_TYPE)?;
        Some([
            self.text(owner, 0)?,
            self.text(member, 0)?,
            self.text(member, 2)?,
        ])
    }
}

/// The constants that are added to a pool.
struct Additions {
    bytes: Vec<u8>,
    count: u16,
}

impl Additions {
    fn add(&mut self, tag: u8, numbers: &[u16], text: &str) -> Option<u16> {
        self.bytes.push(tag);
        (self.bytes).extend(numbers.iter().flat_map(|it| it.to_be_bytes()));
        self.bytes.extend(text.bytes());
        self.count = self.count.checked_add(1)?;
        Some(self.count - 1)
    }

    fn text(&mut self, text: &str) -> Option<u16> {
        self.add(UTF8, &[text.len().try_into().ok()?], text)
    }

    fn method(&mut self, class: u16, call: &Redirect) -> Option<u16> {
        let parts = [self.text(&call.name)?, self.text(&call.new_descriptor)?];
        let member = self.add(NAME_AND_TYPE, &parts, "")?;
        self.add(METHOD, &[class, member], "")
    }
}

impl Redirects {
    pub fn spares(&self, class_name: &[u8]) -> bool {
        (self.spared.iter()).any(|prefix| class_name.starts_with(prefix.as_bytes()))
    }

    /// Whether a class with this constant pool would be changed.
    pub fn concern(&self, pool: &[u8], count: usize) -> bool {
        Pool::read(&mut Reader::new(pool), count).is_some_and(|it| !self.found_in(&it).is_empty())
    }

    /// The index of each method to replace. Only Clojure's classes have any: a Java library that
    /// mixed simulated time with its own real waits would go wrong.
    fn found_in(&self, pool: &Pool<'_>) -> Vec<(usize, &Redirect)> {
        let is_source = |text: &[u8]| text == b"SourceDebugExtension";
        let is_clojure = pool.texts().any(|text| text.starts_with(b"clojure/lang/"))
            && (pool.texts().any(is_source) || !pool.texts().any(|it| it.ends_with(b".java")));
        let applies = |call: &Redirect, method: [&[u8]; 3]| {
            let is_wanted = |text| call.texts.iter().any(|it| it.as_bytes() == text);
            method == [&call.owner, &call.name, &call.descriptor].map(String::as_bytes)
                && (call.texts.is_empty() || pool.texts().any(is_wanted))
        };
        let find = |index| {
            let method = pool.method(index).filter(|_| is_clojure)?;
            Some((index, self.calls.iter().find(|it| applies(it, method))?))
        };
        (0..pool.0.len()).filter_map(find).collect()
    }

    /// The changed class file, or `None` if it has nothing to change or is malformed.
    pub fn apply(&self, class: &[u8]) -> Option<Vec<u8>> {
        let mut reader = Reader::new(class);
        reader.take(POOL_START)?;
        let count = reader.unsigned(2)? as u16;
        let pool = Pool::read(&mut reader, count.into())?;
        let pool_end = reader.at;
        let found = self.found_in(&pool);
        found.first()?;

        let bytes = Vec::new();
        let mut added = Additions { bytes, count };
        let name = added.text(&self.target)?;
        let target = added.add(CLASS, &[name], "")?;
        let replace = |&(old, call): &(usize, _)| Some((old as u32, added.method(target, call)?));
        let replacements: Vec<_> = found.iter().map(replace).collect::<Option<_>>()?;

        let mut changed = class.to_vec();
        for code in code_ranges(&mut reader, &pool)? {
            overwrite_calls(changed.get_mut(code)?, &replacements)?;
        }
        changed[POOL_START..][..2].copy_from_slice(&added.count.to_be_bytes());
        changed.splice(pool_end..pool_end, added.bytes);
        Some(changed)
    }
}

/// Where each method's instructions are. The reader must be just past the constant pool.
fn code_ranges(reader: &mut Reader<'_>, pool: &Pool<'_>) -> Option<Vec<std::ops::Range<usize>>> {
    reader.take(6)?;
    let interfaces = reader.unsigned(2)? as usize;
    reader.take(2 * interfaces)?;
    let mut ranges = Vec::new();
    for _fields_then_methods in 0..2 {
        for _ in 0..reader.unsigned(2)? {
            reader.take(6)?;
            for _ in 0..reader.unsigned(2)? {
                let name = pool.entry(reader.unsigned(2)? as usize, UTF8)?;
                let length = reader.unsigned(4)? as usize;
                let start = reader.at + 8;
                let attribute = reader.take(length)?;
                if name == b"Code" {
                    let size = Reader::new(attribute.get(4..)?).unsigned(4)? as usize;
                    ranges.push(start..start + size);
                }
            }
        }
    }
    Some(ranges)
}

fn overwrite_calls(code: &mut [u8], replacements: &[(u32, u16)]) -> Option<()> {
    for instruction in Method::decode(code)?.instructions {
        let (index, length) = match instruction.opcode {
            INVOKEVIRTUAL | INVOKESTATIC => (instruction.operand, 3),
            INVOKEINTERFACE => (instruction.operand >> 16, 5),
            _ => continue,
        };
        if let Some((_, new)) = replacements.iter().find(|it| it.0 == index) {
            let [high, low] = new.to_be_bytes();
            let call = [INVOKESTATIC, high, low, NOP, NOP];
            code[instruction.offset..][..length].copy_from_slice(&call[..length]);
        }
    }
    Some(())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn redirects(texts: &[&str]) -> Redirects {
        Redirects {
            target: "Ours".into(),
            spared: Vec::new(),
            calls: vec![Redirect {
                owner: "Lock".into(),
                name: "lock".into(),
                descriptor: "()V".into(),
                new_descriptor: "(LLock;)V".into(),
                texts: texts.iter().map(|it| it.to_string()).collect(),
            }],
        }
    }

    /// A class with this text among its constants, and one method that calls `Lock.lock`.
    fn class_with(text: &str) -> Vec<u8> {
        let bytes = Vec::new();
        let mut pool = Additions { bytes, count: 1 };
        let owner = pool.text("Lock").unwrap();
        let owner = pool.add(CLASS, &[owner], "").unwrap();
        let member = [pool.text("lock").unwrap(), pool.text("()V").unwrap()];
        let member = pool.add(NAME_AND_TYPE, &member, "").unwrap();
        let method = pool.add(INTERFACE_METHOD, &[owner, member], "").unwrap() as u8;
        let code = pool.text("Code").unwrap() as u8;
        pool.text(text);
        let members = [0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 1, 0, 0, 0, 0, 0, 0, 0, 1];
        let attribute = [0, code, 0, 0, 0, 14, 0, 1, 0, 1, 0, 0, 0, 6];
        let instructions = [INVOKEINTERFACE, 0, method, 1, 0, 177];
        let count = pool.count.to_be_bytes();
        [
            &[0; 8][..],
            &count,
            &pool.bytes,
            &members,
            &attribute,
            &instructions,
        ]
        .concat()
    }

    #[test]
    fn a_call_goes_to_its_replacement() {
        let changed = redirects(&[])
            .apply(&class_with("clojure/lang/IFn"))
            .unwrap();
        let &[INVOKESTATIC, 0, index, NOP, NOP, 177] = changed.last_chunk().unwrap() else {
            panic!("{changed:?}");
        };
        let count = number_at(&changed, POOL_START).unwrap();
        let pool = Pool::read(&mut Reader::new(&changed[POOL_START + 2..]), count).unwrap();
        let expected = ["Ours", "lock", "(LLock;)V"].map(str::as_bytes);
        assert_eq!(pool.method(index.into()), Some(expected));
    }

    #[test]
    fn other_classes_are_left_alone() {
        let class = class_with("clojure/lang/IFn");
        assert_eq!(redirects(&[]).apply(&class_with("Plain.java")), None);
        assert_eq!(redirects(&["await"]).apply(&class), None);
        assert!(redirects(&["lock"]).apply(&class).is_some());
    }

    #[test]
    fn a_damaged_class_causes_no_panic() {
        let class = class_with("clojure/lang/IFn");
        for at in 0..class.len() {
            assert_eq!(redirects(&[]).apply(&class[..at]), None);
            for byte in [0, 1, 6, 185, 255] {
                let mut damaged = class.clone();
                damaged[at] = byte;
                redirects(&[]).apply(&damaged);
            }
        }
    }
}
