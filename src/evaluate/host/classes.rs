//! JVM classes. The host describes each class when the evaluator first has a question about it.

use std::cell::RefCell;
use std::rc::Rc;

use rustc_hash::FxHashMap;

use super::contracts::Suspects;
use super::{Datum, Handle, Host};

/// A class, by its handle. It stands for its truthy instances, so nil and false have their own.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Class(pub Handle);

macro_rules! well_known {
    ($($constant:ident $name:literal)*) => {
        #[allow(dead_code, non_camel_case_types, clippy::upper_case_acronyms)]
        enum Position { $($constant),* }

        // Some are named only in the models.
        #[allow(dead_code)]
        impl Class {
            $(pub const $constant: Self = Self(Position::$constant as Handle);)*

            /// The host gives these their handles in this order, before any other object.
            pub const WELL_KNOWN: &[&str] = &[$($name),*];
        }
    };
}

well_known! {
    NIL "nil"
    FALSE "false"
    OBJECT "java.lang.Object"
    VOID "java.lang.Void"
    BOOLEAN "java.lang.Boolean"
    NUMBER "java.lang.Number"
    LONG "java.lang.Long"
    INTEGER "java.lang.Integer"
    SHORT "java.lang.Short"
    BYTE "java.lang.Byte"
    DOUBLE "java.lang.Double"
    FLOAT "java.lang.Float"
    BIG_DECIMAL "java.math.BigDecimal"
    BIG_INTEGER "java.math.BigInteger"
    BIG_INT "clojure.lang.BigInt"
    RATIO "clojure.lang.Ratio"
    CHARACTER "java.lang.Character"
    STRING "java.lang.String"
    CHAR_SEQUENCE "java.lang.CharSequence"
    KEYWORD "clojure.lang.Keyword"
    SYMBOL "clojure.lang.Symbol"
    CLASS "java.lang.Class"
    UUID "java.util.UUID"
    ITERABLE "java.lang.Iterable"
    JAVA_COLLECTION "java.util.Collection"
    JAVA_MAP "java.util.Map"
    JAVA_MAP_ENTRY "java.util.Map$Entry"
    COLLECTION "clojure.lang.IPersistentCollection"
    EDITABLE "clojure.lang.IEditableCollection"
    ASSOCIATIVE "clojure.lang.Associative"
    VECTOR "clojure.lang.IPersistentVector"
    ABSTRACT_VECTOR "clojure.lang.APersistentVector"
    PLAIN_VECTOR "clojure.lang.PersistentVector"
    SUBVECTOR "clojure.lang.APersistentVector$SubVector"
    MAP_ENTRY "clojure.lang.MapEntry"
    MAP "clojure.lang.IPersistentMap"
    ABSTRACT_MAP "clojure.lang.APersistentMap"
    ARRAY_MAP "clojure.lang.PersistentArrayMap"
    HASH_MAP "clojure.lang.PersistentHashMap"
    RECORD "clojure.lang.IRecord"
    TYPE "clojure.lang.IType"
    SET "clojure.lang.IPersistentSet"
    ABSTRACT_SET "clojure.lang.APersistentSet"
    HASH_SET "clojure.lang.PersistentHashSet"
    SEQ "clojure.lang.ISeq"
    ABSTRACT_SEQ "clojure.lang.ASeq"
    LAZY_SEQ "clojure.lang.LazySeq"
    LIST "clojure.lang.IPersistentList"
    QUEUE "clojure.lang.PersistentQueue"
    CALLABLE "clojure.lang.IFn"
    FUNCTION "clojure.lang.AFunction"
    MULTIMETHOD "clojure.lang.MultiFn"
    ATOM "clojure.lang.Atom"
    VOLATILE "clojure.lang.Volatile"
    REF "clojure.lang.IRef"
    ABSTRACT_REF "clojure.lang.ARef"
    DELAY "clojure.lang.Delay"
    FUTURE "java.util.concurrent.Future"
    REDUCED "clojure.lang.Reduced"
    READ_PORT "clojure.core.async.impl.protocols.ReadPort"
    THROWABLE "java.lang.Throwable"
    EXCEPTION_INFO "clojure.lang.ExceptionInfo"
    ARITY_EXCEPTION "clojure.lang.ArityException"
    ASSERTION_ERROR "java.lang.AssertionError"
    CLASS_CAST "java.lang.ClassCastException"
    EXECUTION_EXCEPTION "java.util.concurrent.ExecutionException"
    ILLEGAL_MONITOR_STATE "java.lang.IllegalMonitorStateException"
    ILLEGAL_THREAD_STATE "java.lang.IllegalThreadStateException"
    REJECTED_EXECUTION "java.util.concurrent.RejectedExecutionException"
    ILLEGAL_ARGUMENT "java.lang.IllegalArgumentException"
    INTERRUPTED "java.lang.InterruptedException"
    UNSUPPORTED_OPERATION "java.lang.UnsupportedOperationException"
    NULL_POINTER "java.lang.NullPointerException"
}

impl Class {
    pub const FIXED_INTEGERS: &[Self] = &[Self::LONG, Self::INTEGER, Self::SHORT, Self::BYTE];

    pub fn named(name: &str) -> Option<Self> {
        let position = Self::WELL_KNOWN.iter().position(|known| *known == name)?;
        Some(Self(position as Handle))
    }

    pub fn is_well_known(self) -> bool {
        (self.0 as usize) < Self::WELL_KNOWN.len()
    }

    pub fn is_falsy(self) -> bool {
        self == Self::NIL || self == Self::FALSE
    }

    /// The real class that a test sees.
    pub fn real(self) -> Self {
        match self {
            Self::NIL => Self::VOID,
            Self::FALSE => Self::BOOLEAN,
            other => other,
        }
    }

    /// Printing or comparing an instance runs none of the program's code.
    pub fn is_scalar(self) -> bool {
        self != Self::OBJECT && self <= Self::UUID && self != Self::CHAR_SEQUENCE
    }
}

pub struct ClassInfo {
    pub name: String,
    pub is_final: bool,
    pub is_interface: bool,
    /// Every class and interface that it extends, and itself.
    supertypes: Vec<Class>,
    /// The fields of a record, or of a deftype that cannot change them: the name, and the name of
    /// the type if that is primitive.
    pub fields: Vec<(String, Option<String>)>,
}

impl ClassInfo {
    /// Such a field converts what is put in it, so such a record is never a known collection.
    pub fn has_primitive_field(&self) -> bool {
        self.fields.iter().any(|(_, primitive)| primitive.is_some())
    }
}

pub struct Classes<'h> {
    pub(super) host: &'h dyn Host,
    pub suspects: Suspects,
    known: RefCell<FxHashMap<Class, Rc<ClassInfo>>>,
}

/// No ordinary object belongs to two of these.
const FAMILIES: &[Class] = &[
    Class::VECTOR,
    Class::MAP,
    Class::SET,
    Class::SEQ,
    Class::NUMBER,
    Class::CHAR_SEQUENCE,
    Class::THROWABLE,
    Class::READ_PORT,
    Class::FUNCTION,
];

impl<'h> Classes<'h> {
    pub fn new(host: &'h dyn Host) -> Self {
        Self {
            host,
            suspects: Suspects::default(),
            known: RefCell::default(),
        }
    }

    pub fn info(&self, class: Class) -> Rc<ClassInfo> {
        let describe = || {
            let answer = self.host.ask("class", [Datum::Object(class.real().0)]);
            let field = |field: &Datum| {
                let primitive = field.at(1).some().map(|name| name.text().to_owned());
                (field.at(0).text().to_owned(), primitive)
            };
            let supertypes = answer.get("supertypes").items().iter();
            Rc::new(ClassInfo {
                name: answer.get("name").text().to_owned(),
                is_final: answer.get("final?").is_truthy(),
                is_interface: answer.get("interface?").is_truthy(),
                supertypes: supertypes.map(|class| Class(class.object())).collect(),
                fields: answer.get("fields").items().iter().map(field).collect(),
            })
        };
        Rc::clone(
            self.known
                .borrow_mut()
                .entry(class)
                .or_insert_with(describe),
        )
    }

    pub fn extends(&self, class: Class, base: Class) -> bool {
        class == base || base == Class::OBJECT || self.info(class).supertypes.contains(&base)
    }

    /// No object is an instance of both.
    pub fn are_disjoint(&self, a: Class, b: Class) -> bool {
        if self.extends(a, b) || self.extends(b, a) {
            return false;
        }
        let family = |class| FAMILIES.iter().find(|&&base| self.extends(class, base));
        let (first, second) = (self.info(a), self.info(b));
        !(first.is_interface || second.is_interface)
            || first.is_final
            || second.is_final
            || matches!((family(a), family(b)), (Some(one), Some(other)) if one != other)
    }

    /// Every value of this class is an instance of `base`.
    pub fn is_within(&self, class: Class, base: Class) -> bool {
        // Every seq that Clojure makes is one of these two, and has what they share.
        let holds_for_seqs =
            || self.extends(Class::ABSTRACT_SEQ, base) && self.extends(Class::LAZY_SEQ, base);
        class != Class::NIL
            && (self.extends(class.real(), base) || (class == Class::SEQ && holds_for_seqs()))
    }
}
