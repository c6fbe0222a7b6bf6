use serde_json::json;
use tempfile::{TempDir, tempdir};

use super::*;
use crate::functions::table::{Found, Table};

fn shown(found: Found) -> String {
    match found {
        Found::Function(function, values) => {
            values.iter().fold(function.name.clone(), |all, (k, v)| format!("{all} {k}={v}"))
        }
        Found::Stale(name) => format!("stale {name}"),
        Found::Nothing => "nothing".into(),
    }
}

fn deploy(folder: &TempDir, app: &App) {
    for function in functions(app).0 {
        write(folder, &format!("{}/function.json", function.name), function.definition.to_string());
    }
}

fn deployed(app: &App) -> Table {
    Table::deployed(app, functions(app).0)
}

fn generated(app: &App) -> Table {
    Table::generated(app, functions(app).0)
}

#[test]
fn the_first_match_by_upper_case_name_wins_over_the_more_specific() {
    let folder = tempdir().unwrap();
    let agents = [http_agent("o_new", "GET,PUT o/new", KEY), http_agent("oz", "GET o/{id}", KEY)];
    let table = generated(&App { route_prefix: "api".into(), ..app_in(&folder, agents) });
    assert_eq!(shown(table.route("GET", "/API/o/new")), "oz id=new");
    assert_eq!(shown(table.route("put", "/api/o/new/")), "o_new");
    assert_eq!(shown(table.route("POST", "/api/o/new")), "nothing");
    assert_eq!(shown(table.route("GET", "/o/new")), "nothing");
    assert_eq!(shown(table.named("OZ")), "oz");
}

#[test]
fn the_workflow_list_is_not_taken_by_the_catch_all_beside_it() {
    let folder = tempdir().unwrap();
    let agent = Agent {
        workflows: Some(Default::default()),
        alias: Some("a-b".into()),
        ..chat_agent("a_b")
    };
    let table = generated(&app_in(&folder, [agent]));
    let found = |path| shown(table.route("GET", path)).replace("agent_a_b_builtin_", "");
    assert_eq!(found("/agents/a_b/workflows"), "workflows");
    assert_eq!(found("/agents/a-b/workflows"), "workflows_alias");
    assert_eq!(found("/agents/a-b/workflows/7"), "workflows_by_id_alias rest=7");
}

#[test]
fn a_file_that_is_not_the_apps_makes_its_function_stale() {
    let folder = tempdir().unwrap();
    let timer = || event_agent("t", "timer_trigger", json!({"schedule": "0 0 * * * *"}));
    let open = |slug: &str| http_agent(slug, &format!("GET {slug}"), Auth::Anonymous);
    deploy(&folder, &app_in(&folder, [open("same"), open("gone"), open("locked"), timer()]));
    write(&folder, "torn/function.json", "{\"bindings\": [");
    let same = trigger_function(open("same")).definition;
    write(&folder, "same/function.json", format!("\u{feff}// mine\r\n{same:#}"));

    let locked = http_agent("locked", "GET locked", KEY);
    let table =
        deployed(&app_in(&folder, [open("same"), open("new"), open("torn"), locked, timer()]));
    assert_eq!(shown(table.route("GET", "/same")), "same");
    assert_eq!(shown(table.named("T")), "t");
    for name in ["gone", "locked", "new", "torn"] {
        assert_eq!(shown(table.route("GET", &format!("/{name}"))), format!("stale {name}"));
        assert_eq!(shown(table.named(name)), format!("stale {name}"));
    }
    let triggers = table.functions().filter(|function| function.is_trigger());
    assert_eq!(Vec::from_iter(triggers.map(|function| &function.name)), ["same", "t"]);
}

#[test]
fn a_request_that_a_foreign_route_may_have_admitted_never_reaches_an_agent() {
    for route in ["{*all}", "agents/{x:datetime}/{y:nonfile}", "%SOME_SETTING%", "{"] {
        let folder = tempdir().unwrap();
        let app = app_in(&folder, [chat_agent("b")]);
        deploy(&folder, &app);
        let binding = json!({"Type": "HttpTrigger", "Route": route, "authLevel": "anonymous"});
        let file =
            [b"// caf\xe9\n", json!({"bindings": [binding]}).to_string().as_bytes()].concat();
        write(&folder, "aa/function.json", file);
        assert_eq!(shown(deployed(&app).route("POST", "/agents/b/chat")), "stale aa", "{route}");
    }
}

#[test]
fn a_function_that_the_host_does_not_load_gets_no_request() {
    let folder = tempdir().unwrap();
    let agents =
        [http_agent("m", "GET,POST x", KEY), http_agent("z", "POST {*all}", Auth::Anonymous)];
    let app = app_in(&folder, agents);
    deploy(&folder, &app);
    assert_eq!(shown(deployed(&app).route("POST", "/x")), "m");

    write(&folder, "host.json", r#"{"functions": ["Z"]}"#);
    assert_eq!(shown(deployed(&app).route("POST", "/x")), "z all=x");

    write(&folder, "host.json", "{}");
    let binding = json!({"type": "httpTrigger", "route": "X/", "methods": ["get"]});
    write(&folder, "b/function.json", json!({"bindings": [binding]}).to_string());
    assert_eq!(shown(deployed(&app).route("POST", "/x")), "stale m");

    std::fs::remove_dir_all(folder.path().join("m")).unwrap();
    assert_eq!(shown(deployed(&app).route("POST", "/x")), "z all=x");
}

#[test]
fn a_disabled_function_keeps_its_route_and_answers_nothing() {
    let folder = tempdir().unwrap();
    let aliased = Agent { alias: Some("a-b".into()), ..chat_agent("a_b") };
    let agents =
        [aliased, http_agent("m", "GET x", Auth::Anonymous), http_agent("z", "GET {x}", KEY)];
    let mut app = app_in(&folder, agents);
    app.settings = Iterator::collect(
        [
            ("AzureWebJobs.M.Disabled", "True"),
            ("AzureWebJobs_agent_a_b_builtin_chat_Disabled", "1"),
            ("AzureWebJobs.z.Disabled", "false"),
        ]
        .into_iter(),
    );
    deploy(&folder, &app);
    for table in [generated(&app), deployed(&app)] {
        assert_eq!(shown(table.route("GET", "/x")), "nothing");
        assert_eq!(shown(table.route("GET", "/y")), "z x=y");
        assert_eq!(shown(table.route("POST", "/agents/a-b/chat")), "nothing");
        assert_eq!(shown(table.named("m")), "nothing");
        assert!(table.functions().all(|function| function.name != "m"));
    }
}
