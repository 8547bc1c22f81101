"""Real programs doing real work under the defaults."""

from support import PYTHON, tool

HELLO_C = '#include <stdio.h>\nint main(void) { puts("hello"); }\n'


def test_git(anywhere, work):
    tool("git")
    script = """git init -q a && cd a && echo 1 > f && git add f &&
        git -c user.name=T -c user.email=t@example.com commit -qm first && git gc -q &&
        cd .. && git clone -q a b && git -C b log --format=%s"""
    assert anywhere.sh(script, "-w", ".").ok().stdout == "first\n"


def test_make_with_gcc(anywhere, work):
    tool("cc")
    (work / "hello.c").write_text(HELLO_C)
    (work / "Makefile").write_text("run: hello\n\t./hello\nhello: hello.o\n")
    assert anywhere.run("-w", ".", "--", tool("make"), "-sj2").ok().stdout == "hello\n"


def test_cmake(sandlock, work):
    tool("cmake")
    (work / "hello.c").write_text(HELLO_C)
    (work / "CMakeLists.txt").write_text(
        "cmake_minimum_required(VERSION 3.22)\nproject(hello C)\nadd_executable(hello hello.c)\n"
    )
    script = "cmake -B out >&2 && cmake --build out >&2 && out/hello"
    assert sandlock.sh(script, "-w", ".").ok().stdout == "hello\n"


def test_python_asyncio(anywhere):
    code = """
import asyncio
async def main():
    child = await asyncio.create_subprocess_exec("cat", stdin=-1, stdout=-1)
    out, _ = await child.communicate(await asyncio.to_thread(bytes, "hello", "ascii"))
    print(out.decode(), child.returncode)
asyncio.run(main())
"""
    assert anywhere.run("--", PYTHON, "-c", code).ok().stdout == "hello 0\n"


def test_node_child_process(anywhere, work):
    (work / "main.js").write_text("""
        const { fork, execSync } = require("child_process");
        if (process.send) process.send(execSync("echo hello").toString(), () => process.exit());
        else fork(__filename).on("message", (text) => process.stdout.write(text));
    """)
    assert anywhere.run("-r", ".", "--", tool("node"), "main.js").ok().stdout == "hello\n"


def test_java(sandlock, work):
    (work / "Hello.java").write_text("""
        class Hello { public static void main(String[] args) throws Exception {
            new ProcessBuilder("echo", "hello").inheritIO().start().waitFor();
        } }
    """)
    assert sandlock.run("-r", ".", "--", tool("java"), "Hello.java").ok().stdout == "hello\n"


def test_rename_across_folders(anywhere, work):
    code = "import os; os.mkdir('a'); os.mkdir('b'); open('a/f', 'w'); os.rename('a/f', 'b/f')"
    anywhere.run("-w", ".", "--", PYTHON, "-c", code).ok()
    assert (work / "b/f").exists()


def test_bash_redirections(anywhere):
    script = f"cat <(echo one); wc -c <<E\n{'x' * 100_000}\nE"
    assert anywhere.run("--", "bash", "-c", script).ok().stdout == "one\n100001\n"
