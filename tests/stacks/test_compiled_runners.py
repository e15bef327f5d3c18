"""cargo test and go test, run for real on their scaffolds."""

from stacks.support import need, results, statuses

from smolforge.stacks import BUILT_IN, scaffold

RUST = scaffold(BUILT_IN["rust"], "demo")
GO = scaffold(BUILT_IN["go"], "demo")


def test_cargo_outcomes(project):
    need("cargo")
    files = {
        "src/lib.rs": """
            pub mod maths;
            /// ```
            /// assert_eq!(demo::one(), 1);
            /// ```
            /// ```
            /// assert_eq!(demo::one(), 2);
            /// ```
            pub fn one() -> i32 { 1 }
        """,
        "src/maths.rs": """
            #[cfg(test)]
            mod tests {
                #[test] fn ok() {}
                #[test] fn wrong() { println!("test fake ... ok"); assert!(crate::one() == 2, "my words"); }
                #[test] fn crash() { None::<i32>.unwrap(); }
                #[test] #[should_panic] fn calm() {}
                #[test] #[ignore = "slow"] fn skipped() {}
            }
        """,
        "tests/api.rs": "#[test] fn outside() {}",
        "tests/abort.rs": "#[test] fn dies() { std::process::abort() }",
    }
    run = project(RUST | files).check("cargo test -q")
    assert statuses(run) == {
        "src/lib.rs::maths::tests::ok": "passed",
        "src/lib.rs::maths::tests::wrong": "failed",
        "src/lib.rs::maths::tests::crash": "failed",
        "src/lib.rs::maths::tests::calm": "failed",
        "src/lib.rs::maths::tests::skipped": "skipped",
        "tests/api.rs::outside": "passed",
        "tests/abort.rs": "failed",
        "src/lib.rs::doc one": "passed",
        "src/lib.rs::doc one #2": "failed",
    }
    assert {test.name for test in run.tests if test.asserted} == {"wrong", "calm", "one"}
    wrong = results(run)["src/lib.rs::maths::tests::wrong"]
    assert wrong.path == "src/maths.rs"
    assert "src/maths.rs:4" in wrong.message
    assert run.built
    assert '"reason"' not in run.output


def test_verbose_cargo_still_names_its_tests(project):
    need("cargo")
    checked = project(RUST | {"src/lib.rs": "#[test] fn a() {}", "tests/api.rs": "#[test] fn b() {}"})
    for command in ("cargo test --verbose", "cargo -v test -vv -- -q", "cargo t -rvp demo"):
        run = checked.check(command)
        assert statuses(run) == {"src/lib.rs::a": "passed", "tests/api.rs::b": "passed"}, command
        assert ("/release/" in run.output) == ("-r" in command)


def test_cargo_workspace_then_compile_error_then_early_exit(project):
    need("cargo")
    files = {"Cargo.toml": RUST["Cargo.toml"] + '[workspace]\nmembers = ["part"]\n'}
    files |= {"part/Cargo.toml": RUST["Cargo.toml"].replace("demo", "part"), "part/src/lib.rs": "#[test] fn a() {}"}
    checked = project(RUST | files)
    assert statuses(checked.check()) == {"part/src/lib.rs::a": "passed"}

    checked.sandbox.write("part/src/lib.rs", b"fn a() -> i32 { nowhere }")
    run = checked.check("cd part && cargo test")
    assert (statuses(run), run.built) == ({"part/src/lib.rs": "failed"}, False)
    assert "cannot find value `nowhere`" in run.tests[0].message

    checked.sandbox.write("part/src/lib.rs", b"#[test] fn a() {} #[test] fn b() { std::process::exit(0) }")
    run = checked.check()
    assert (run.exit, run.tests) == (0, ())


def test_go(project):
    """One project for all cases, since a fresh sandbox has no build cache."""
    need("go")
    header = 'package {}\nimport "testing"\n'.format
    files = {
        "a_test.go": header("demo") + "func TestOk(t *testing.T) {}\nfunc TestSkip(t *testing.T) { t.Skip() }",
        "sub/b_test.go": header("sub")
        + 'func TestTable(t *testing.T) {\nt.Run("one", func(t *testing.T) {})\n'
        + 't.Run("two", func(t *testing.T) { t.Errorf("want <%q>", `\\n`) }) }\n'
        + "func TestCrash(t *testing.T) { var m map[int]int; m[0] = 1 }",
        "bad/bad.go": "package bad\nvar X int = nowhere",
        "bad/bad_test.go": header("bad") + "func TestNever(t *testing.T) {}",
    }
    checked = project(GO | files)
    run = checked.check()
    assert statuses(run) == {
        "demo::TestOk": "passed",
        "demo::TestSkip": "skipped",
        "demo/sub::TestTable": "failed",
        "demo/sub::TestTable/one": "passed",
        "demo/sub::TestTable/two": "failed",
        "demo/sub::TestCrash": "failed",
        "bad/bad.go": "failed",
    }
    two, crash = results(run)["demo/sub::TestTable/two"], results(run)["demo/sub::TestCrash"]
    assert (two.path, two.name, two.asserted) == ("sub/b_test.go", "TestTable", True)
    assert two.message == r'sub/b_test.go:5: want <"\\n">'
    assert r'b_test.go:5: want <"\\n">' in run.output
    assert not crash.asserted
    assert "sub/b_test.go:6" in crash.message
    assert not run.built
    assert '"Action"' not in run.output

    narrowed = checked.check("go test .", only=[results(run)["demo::TestOk"]], fail_fast=True)
    assert (statuses(narrowed), narrowed.exit, narrowed.built) == ({"demo::TestOk": "passed"}, 0, True)
    assert "(cached)" not in narrowed.output

    leaves = 'package demo\nimport ("syscall"; "testing")\nfunc TestLeave(t *testing.T) { syscall.Exit(0) }'
    checked.sandbox.write("z_test.go", leaves.encode())
    assert checked.check("go test .").tests == ()
    assert checked.check("go version").tests is None
