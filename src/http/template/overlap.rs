//! How two templates relate, for the checks on an app's routes.

use super::{Parameter, Part, Segment, Template, same_text};

impl Template {
    /// Whether some path may match both. In doubt it says yes.
    pub fn overlaps(&self, other: &Self) -> bool {
        // A longer path only adds segments that must agree, so the shortest one decides.
        let length = self.fewest_segments().max(other.fewest_segments());
        let mut pairs = self.segments.iter().zip(&other.segments).take(length);
        length <= self.most_segments().min(other.most_segments())
            && pairs.all(|(ours, theirs)| ours.overlaps(theirs))
    }

    /// Whether this matches every path that `other` does. In doubt it says no.
    pub fn covers(&self, other: &Self) -> bool {
        let is_settled = |segment: &Segment| match segment {
            Segment::Parameter(p) => p.default.as_ref().is_none_or(|default| p.accepts(default)),
            Segment::Literal(_) | Segment::Complex(_) => true,
        };
        self.fewest_segments() <= other.fewest_segments()
            && self.most_segments() >= other.most_segments()
            && self.catch_all.as_ref().is_none_or(|all| all.constraints.is_empty())
            && (other.catch_all.is_none() || self.segments.len() <= other.segments.len())
            && self.segments.iter().all(is_settled)
            && self.segments.iter().zip(&other.segments).all(|(ours, theirs)| ours.covers(theirs))
    }

    /// Whether our match is the host's on every path. Constraints rest on .NET's own parsers, and
    /// letter case beyond ASCII on its Unicode tables, which we only approach.
    pub fn is_exact(&self) -> bool {
        let is_free = |parameter: &Parameter| parameter.constraints.is_empty();
        self.catch_all.iter().all(is_free)
            && self.segments.iter().all(|segment| match segment {
                Segment::Literal(text) => text.is_ascii(),
                Segment::Parameter(parameter) => is_free(parameter),
                Segment::Complex(parts) => parts.iter().all(|part| match part {
                    Part::Literal(text) => text.is_ascii(),
                    Part::Parameter(parameter) => is_free(parameter),
                }),
            })
    }

    fn fewest_segments(&self) -> usize {
        let required = |segment: &Segment| !segment.walk_absent(&mut |_, _| true);
        self.segments.iter().rposition(required).map_or(0, |last| last + 1)
    }

    fn most_segments(&self) -> usize {
        if self.catch_all.is_some() { usize::MAX } else { self.segments.len() }
    }
}

impl Segment {
    fn overlaps(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Literal(text), segment) | (segment, Self::Literal(text)) => {
                segment.walk(text, &mut |parameter, value| {
                    parameter.constraints.iter().all(|constraint| constraint.may_accept(value))
                })
            }
            _ => true,
        }
    }

    fn covers(&self, other: &Self) -> bool {
        match (self, other) {
            (_, Self::Literal(text)) => self.walk(text, &mut Parameter::accepts),
            (Self::Parameter(ours), Self::Parameter(theirs)) => ours.asks_no_more_than(theirs),
            (Self::Parameter(ours), Self::Complex(_)) => ours.constraints.is_empty(),
            (Self::Complex(ours), Self::Complex(theirs)) => {
                ours.len() == theirs.len() && ours.iter().zip(theirs).all(|(a, b)| a.covers(b))
            }
            (Self::Literal(_) | Self::Complex(_), _) => false,
        }
    }
}

impl Part {
    fn covers(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Literal(ours), Self::Literal(theirs)) => same_text(ours, theirs),
            (Self::Parameter(ours), Self::Parameter(theirs)) => {
                ours.optional == theirs.optional && ours.asks_no_more_than(theirs)
            }
            _ => false,
        }
    }
}

impl Parameter {
    fn asks_no_more_than(&self, other: &Self) -> bool {
        self.constraints.iter().all(|constraint| other.constraints.contains(constraint))
    }
}
