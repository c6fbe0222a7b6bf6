use super::fixtures::on_both_stores;
use super::*;

async fn text(store: &dyn Store, name: &str, from: u64) -> Option<String> {
    let tail = store.read(name, from).await.unwrap()?;
    Some(String::from_utf8(tail.bytes.into()).unwrap())
}

async fn write(store: &dyn Store, name: &str, text: &str) -> Version {
    let empty = store.create(name).await.unwrap();
    store.append(name, &empty, text.to_owned().into()).await.unwrap()
}

async fn reads_what_was_appended(store: &dyn Store) {
    assert_eq!(text(store, "a/log", 0).await, None);
    let empty = store.create("a/log").await.unwrap();
    assert_eq!(text(store, "a/log", 0).await.unwrap(), "");
    assert_eq!(store.create("a/log").await, Err(StoreError::Changed));
    let one = store.append("a/log", &empty, "one ".into()).await.unwrap();
    let two = store.append("a/log", &one, "two".into()).await.unwrap();
    assert_eq!(text(store, "a/log", 4).await.unwrap(), "two");
    assert_eq!(store.read("a/log", 0).await.unwrap().unwrap().version, two);
    assert_eq!(store.read("a/log", 99).await.unwrap_err(), StoreError::Changed);
}

async fn one_of_many_writers_wins(store: &dyn Store) {
    let version = write(store, "race", "start ").await;
    let writers = (0..20).map(|_| store.append("race", &version, "won".into()));
    let results = futures::future::join_all(writers).await;
    assert_eq!(results.iter().filter(|result| **result == Err(StoreError::Changed)).count(), 19);
    assert_eq!(text(store, "race", 0).await.unwrap(), "start won");
}

async fn a_deleted_log_takes_no_append_even_at_its_old_length(store: &dyn Store) {
    let old = write(store, "again", "first").await;
    store.delete("again", None).await.unwrap();
    assert_eq!(store.append("again", &old, "x".into()).await, Err(StoreError::Changed));
    assert_eq!(text(store, "again", 0).await, None);
    let new = write(store, "again", "other").await;
    assert_eq!(store.append("again", &old, "x".into()).await, Err(StoreError::Changed));
    assert_eq!(store.delete("again", Some(&old)).await, Err(StoreError::Changed));
    store.delete("again", Some(&new)).await.unwrap();
    store.delete("again", None).await.unwrap();
}

async fn an_append_may_exceed_one_block(store: &dyn Store) {
    let long = "x".repeat(BLOCK_BYTES + 10);
    write(store, "long", &long).await;
    assert!(text(store, "long", 0).await.unwrap() == long);
}

async fn odd_names_stay_apart(store: &dyn Store) {
    let names = ["n/a.jsonl", "n/A.jsonl", "n/..jsonl", "n/...jsonl", "n/con.jsonl"];
    for name in names {
        write(store, name, name).await;
    }
    for name in names {
        assert_eq!(text(store, name, 0).await.unwrap(), name);
    }
}

#[tokio::test]
async fn both_stores_keep_the_contract() {
    on_both_stores(async |store| {
        reads_what_was_appended(&*store).await;
        one_of_many_writers_wins(&*store).await;
        a_deleted_log_takes_no_append_even_at_its_old_length(&*store).await;
        an_append_may_exceed_one_block(&*store).await;
        odd_names_stay_apart(&*store).await;
    })
    .await;
}

#[test]
fn files_are_never_used_in_azure() {
    let settings = Settings::from_iter([("WEBSITE_SITE_NAME", "shop")]);
    let refusal = Location::from_settings(&settings, Path::new(".")).unwrap_err();
    assert_eq!(refusal, "in Azure, sessions need a storage account: set AzureWebJobsStorage");
}
