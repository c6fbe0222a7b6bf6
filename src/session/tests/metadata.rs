use fastrand::Rng;
use serde_json::{Map, Value, json};

use super::any_text;
use crate::session::metadata::{Changes, Metadata, Pairs, merged};

fn pairs(count: usize) -> Value {
    (0..count).map(|number| (format!("k{number:02}"), "v")).collect()
}

#[test]
fn limits_count_characters_and_are_inclusive() {
    let value = json!({"session": {"é".repeat(64): "😀".repeat(512)}, "run": pairs(16)});
    assert_eq!(json!(Metadata::parse(&value).unwrap()), value);
}

#[test]
fn a_refusal_names_its_key() {
    let long = "k".repeat(65);
    let cases = [
        (json!([]), "metadata must be a JSON object"),
        (json!({"run": "x"}), "metadata.run must be a JSON object"),
        (json!({"locale": "de"}), r#"metadata holds session, message and run, not "locale""#),
        (json!({"run": {"n": 1}}), r#"metadata.run: the key "n" must have a string as its value"#),
        (json!({"run": {"": "x"}}), r#"metadata.run: the key "" must have 1 to 64 characters"#),
        (
            json!({"message": {&long: "x"}}),
            &format!("metadata.message: the key {long:?} must have 1 to 64 characters"),
        ),
        (
            json!({"session": {"note": "x".repeat(513)}}),
            r#"metadata.session: the key "note" has a value of more than 512 characters"#,
        ),
        (json!({"run": pairs(17)}), r#"metadata.run: the key "k16" is past the limit of 16 pairs"#),
    ];
    for (value, refusal) in cases {
        assert_eq!(Metadata::parse(&value).unwrap_err(), refusal);
    }
}

#[test]
fn a_full_set_takes_a_new_key_only_in_place_of_another() {
    let full: Pairs = serde_json::from_value(pairs(16)).unwrap();
    let merge = |changes| {
        let changes: Changes = serde_json::from_value(changes).unwrap();
        merged(&full, &changes, "metadata").map(|after| after.len())
    };
    assert_eq!(merge(json!({"k00": "other"})), Ok(16));
    assert_eq!(merge(json!({"a": "new", "k00": null})), Ok(16));
    assert_eq!(
        merge(json!({"a": "new"})).unwrap_err(),
        r#"metadata: the key "a" is past the limit of 16 pairs"#
    );
}

fn any_pairs(rng: &mut Rng) -> Map<String, Value> {
    let pair = |rng: &mut Rng| {
        let value = match rng.u8(..60) {
            0 => json!(rng.bool()),
            1 => json!("é".repeat(rng.usize(511..515))),
            2..10 => Value::Null,
            _ => json!(any_text(rng, 9)),
        };
        let longest = if rng.u8(..30) == 0 { 90 } else { 9 };
        (format!("k{}", any_text(rng, longest)), value)
    };
    (0..rng.u8(..22)).map(|_| pair(rng)).collect()
}

#[test]
fn pairs_are_kept_exactly_when_they_are_within_the_limits() {
    let (mut rng, mut accepted) = (Rng::with_seed(1), 0);
    for _ in 0..1000 {
        let given = any_pairs(&mut rng);
        let mut set = given.clone();
        set.retain(|_, value| !value.is_null());
        let fits = |value: &Value| value.as_str().is_some_and(|text| text.chars().count() <= 512);
        let is_sound = given.keys().all(|key| key.chars().count() <= 64)
            && set.values().all(fits)
            && set.len() <= 16;

        let parsed = Metadata::parse(&json!({"session": given, "message": given, "run": given}));

        assert_eq!(
            parsed.ok().map(|kept| json!([kept.session, kept.message, kept.run])),
            is_sound.then(|| json!([given, set, set]))
        );
        accepted += usize::from(is_sound);
    }
    assert!((200..800).contains(&accepted), "{accepted}");
}
