//! Ordinary programs work inside.

use crate::harness::*;

#[test]
fn pythons_standard_library_works() {
    World::as_each_user(|world| {
        let program = r#"
import asyncio, getpass, multiprocessing, socket
print(multiprocessing.Pool(2).map(abs, [-4, -5]), getpass.getuser(), [name for _, name in socket.if_nameindex()])
async def main():
    server = await asyncio.start_server(lambda _, writer: (writer.write(b"async"), writer.close()), "localhost", 7003)
    # Python 3.13 closes the connection once its writer is dropped.
    reader, writer = await asyncio.open_connection("localhost", 7003)
    print(await reader.read(5))
asyncio.run(main())
for family, address in [(socket.AF_INET, (socket.gethostname(), 7004)), (socket.AF_INET6, ("::1", 7004)), (socket.AF_UNIX, "/tmp/s")]:
    receiver = socket.socket(family, socket.SOCK_DGRAM)
    receiver.bind(address)
    socket.socket(family, socket.SOCK_DGRAM).sendto(b"x", address)
    print(receiver.recv(1).decode(), end="")
"#;
        let run = world
            .write("repo/p.py", program)
            .sh("python3 -m venv --without-pip ~/venv; ~/venv/bin/python p.py")
            .ok();
        assert_eq!(run.log(), "[4, 5] agent ['lo']\nb'async'\nxxx");
        assert_eq!(
            (&run.receipt["network"]["contacts"], &run.receipt["network"]["refused"]),
            (&json!({}), &json!({}))
        );
    });
}

#[test]
fn everyday_shell_work_runs() {
    World::as_each_user(|world| {
        world.write("repo/hello.c", "#include <stdio.h>\nint main(void) { puts(\"built\"); }").commit();
        let script = "make -s hello; ./hello; script -qec 'test -t 1 && echo tty' /dev/null | tr -d '\\r'
            mkdir -p x/y z; mv hello x/y/; mv x/y z/; ln z/y/hello x/linked; stat -c %h x/linked
            git add -A; git commit -qm mine; git status --short; git log --format='%an %s' -1; cat <(echo substituted)";
        assert_eq!(world.sh(script).ok().log(), "built\ntty\n2\nagent mine\nsubstituted\n");
    });
}

#[test]
fn toolchains_work_from_wherever_the_operator_has_them() {
    let world = World::with_toolchains();
    world.write("repo/package.json", r#"{"scripts": {"test": "node -e \"require('child_process').execSync('true'); console.log('node ran')\""}}"#);
    let script = "npm test --silent; cd /tmp; cargo new -q app; cd app; cargo run -q --offline";
    assert_eq!(world.sh(script).ok().log(), "node ran\nHello, world!\n");
}

#[test]
fn only_the_toolchains_of_a_private_home_are_shown() {
    World::as_each_user(|world| {
        let home = world.at("home");
        world
            .program("home/.pyenv/shims/py", &format!("exec {home}/.pyenv/versions/3/py"))
            .program("home/.pyenv/versions/3/py", "echo pyenv");
        world
            .program("home/.cargo/bin/rustup", "cat $RUSTUP_HOME/toolchain")
            .write("home/.rustup/toolchain", "rustup\n");
        world
            .program("home/.nvm/v20/bin/node", &format!("cat {home}/.nvm/v20/include/node/name"))
            .write("home/.nvm/v20/include/node/name", "nvm\n");
        let secrets = [".cargo/credentials.toml", ".nvm/v20/etc/npmrc", ".ssh/key"];
        secrets.iter().for_each(|name| _ = world.write(&format!("home/{name}"), "canary"));
        world
            .set(
                "PATH",
                &format!("{home}/.pyenv/shims:{home}/.cargo/bin:{home}/.nvm/v20/bin:{home}:/usr/bin:/bin"),
            )
            .outside("chmod 700 home");
        let run = world
            .sh(&format!("py; rustup; node; cd {home}; cat {} 2>/dev/null || true", secrets.join(" ")))
            .ok();
        assert_eq!(run.log(), "pyenv\nrustup\nnvm\n");
    });
}

#[test]
fn a_shell_on_a_terminal_gets_a_terminal_of_its_own_with_job_control() {
    World::as_each_user(|world| {
        let driver = r#"
import os, pty, sys, termios
pid, terminal = pty.fork()
if pid == 0:
    os.execv(sys.argv[1], [sys.argv[1], "run", "repo", "--out", "out", "--", "bash", "--norc"])
def until(text):
    seen = b""
    while text not in seen:
        seen += os.read(terminal, 4096)
until(b"$ ")
os.write(terminal, b"sh -c 'echo $((6 * 7)); read line'\n"); until(b"42")
os.write(terminal, b"\x03"); until(b"$ ")
os.write(terminal, b"tty > typed.txt; exit 0\n"); until(b"Receipt digest")
print(bool(termios.tcgetattr(terminal)[3] & termios.ECHO), os.waitpid(pid, 0)[1])
"#;
        let run =
            world.launch(world.command("python3").args(["-c", driver, &world.binary()]), "out").wait().ok();
        assert_eq!(run.stdout, "True 0\n");
        assert_has(&run.file("changes.patch"), &["+/dev/pts/0"]);
    });
}
