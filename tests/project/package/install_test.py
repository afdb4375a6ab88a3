"""`cmake --install`, moved elsewhere, and each way to build against it."""

import shlex
import unittest

from framework import harness
from installation import CC, CMAKE, CONSUMER, ROOT, InstallationCase


class Installed(InstallationCase):
    def setUp(self):
        super().setUp()
        self.tool(CMAKE, "--install", harness.build_dir(), "--prefix", self.tmp / "first")
        self.prefix = (self.tmp / "first").rename(self.tmp / "moved")
        (library,) = self.prefix.rglob("librocm_dispatch.so")
        self.lib = library.parent

    def test_find_package(self):
        self.assert_serves(self.consumer_by_find_package(self.prefix))

    def test_find_package_through_a_link_such_as_that_of_a_merged_usr(self):
        (self.tmp / "root").mkdir()
        (self.tmp / "root/lib").symlink_to(self.lib)
        self.assert_serves(self.consumer_by_find_package(self.tmp / "root"))

    def test_pkg_config(self):
        query = ["pkg-config", "--cflags", "--libs", "rocm_dispatch >= 1.0"]
        flags = self.tool(*query, PKG_CONFIG_LIBDIR=self.lib / "pkgconfig").stdout
        self.tool(CC, CONSUMER / "main.c", *shlex.split(flags))
        self.assert_serves(self.tmp / "a.out", LD_LIBRARY_PATH=self.lib)

    def test_plain_flags(self):
        flags = [f"-I{self.prefix}/include", f"-L{self.lib}", f"-Wl,-rpath,{self.lib}"]
        self.tool(CC, CONSUMER / "main.c", *flags, "-lrocm_dispatch")
        self.assert_serves(self.tmp / "a.out")

    def test_the_headers_include_only_the_standard_library(self):
        headers = list(self.prefix.glob("include/rocm_dispatch/*"))
        self.assertEqual(len(headers), 3)
        for header in headers:
            for line in header.read_text().splitlines():
                if line.startswith("#include"):
                    self.assertRegex(line, r"<(rocm_dispatch/\w+\.h|std\w+\.h|\w+)>")

    def test_the_command_line_and_its_manual(self):
        self.assert_command_line_works(self.prefix / "bin/rocm-dispatch")
        self.assertTrue((self.prefix / "share/man/man1/rocm-dispatch.1").exists())

    def test_fetch_says_when_it_lacks_libcurl(self):
        for name in ("libcurl.so.4", "libcurl-gnutls.so.4"):
            (self.tmp / name).touch()
        source = ["--url", (self.tmp / "a.tar.gz").as_uri(), "--sha256", "0" * 64]
        fetch = [self.prefix / "bin/rocm-dispatch", "fetch", "sample", *source]
        result = self.run_program(fetch, env={"LD_LIBRARY_PATH": self.tmp}, status=1)
        self.assertIn("fetching needs libcurl", result.stderr)


class Subproject(InstallationCase):
    """Configured only, since building would compile the whole project again."""

    def configure(self, *options, parent="", status=0):
        (self.tmp / "CMakeLists.txt").write_text(
            "cmake_minimum_required(VERSION 3.22)\nproject(parent C)\n"
            f"{parent}\nadd_subdirectory([[{ROOT}]] rocd)\n"
        )
        options = ["-DROCM_DISPATCH_GPU_TARGETS=", *options]
        return self.tool(CMAKE, "-S", ".", "-B", "build", *options, status=status)

    def test_a_parents_settings_neither_break_nor_scatter_the_library(self):
        self.configure(
            "-GNinja Multi-Config",
            "-DCMAKE_DEBUG_POSTFIX=d",
            "-DCMAKE_CXX_FLAGS=-ffast-math",
            "-DCMAKE_DISABLE_FIND_PACKAGE_CLI11=ON",
            "-DCMAKE_DISABLE_FIND_PACKAGE_GTest=ON",
            parent="""
                add_library(quirks INTERFACE)
                link_libraries(quirks)
                add_compile_options(-fno-exceptions)
                set(CMAKE_SHARED_MODULE_PREFIX "")
                set(CMAKE_INSTALL_PREFIX dist)
            """,
        )
        commands = self.tool("ninja", "-C", "build", "-t", "commands").stdout
        self.assertRegex(commands, r"-o rocd/lib/librocm_dispatch\.so\.1")
        self.assertRegex(commands, r"-o rocd/lib/rocm_dispatch/librocm_dispatch_cpu_")
        self.assertIn("-o rocd/lib/rocm_dispatch/rocm-dispatch-probe", commands)
        for line in commands.splitlines():
            self.assertGreaterEqual(line.rfind("-fno-fast-math"), line.rfind("-ffast-math"), line)
            if "/src/support/" in line and " -c " in line:
                self.assertGreater(line.rfind("-fexceptions"), line.rfind("-fno-exceptions"), line)

    def test_a_mistyped_instruction_set_is_named(self):
        result = self.configure("-DROCM_DISPATCH_CPU_TARGETS=x86_64;x86-64-v3", status=1)
        self.assertIn('has "x86_64"', result.stderr)

    def test_all_that_is_missing_is_named_at_once(self):
        hidden = [f"-DCMAKE_DISABLE_FIND_PACKAGE_{name}=ON" for name in ("CLI11", "nlohmann_json")]
        message = self.configure(*hidden, "-DROCM_DISPATCH_BUILD_TOOLS=ON", status=1).stderr
        self.assertIn("libcli11-dev", message)
        self.assertIn("nlohmann-json3-dev", message)


if __name__ == "__main__":
    unittest.main()
