AC_INIT([memlens], [0.2.0])
AC_CONFIG_SRCDIR([src/cli/main.c])
AC_CONFIG_AUX_DIR([build-aux])
AC_CONFIG_HEADERS([config.h])
AM_INIT_AUTOMAKE([foreign subdir-objects tar-ustar -Wall -Wno-portability])
AM_SILENT_RULES([yes])

AC_PROG_CC
AM_PROG_AS
AM_PROG_AR
AC_PROG_RANLIB
PKG_PROG_PKG_CONFIG

dnl MEMLENS_MISSING(library, Debian package, Fedora package)
AC_DEFUN([MEMLENS_MISSING],
  [AC_MSG_ERROR([$1 is missing: install $2 (Debian, Ubuntu) or $3 (Fedora)])])

dnl MEMLENS_PACKAGE(variable, module, Debian package, Fedora package)
AC_DEFUN([MEMLENS_PACKAGE], [
  PKG_CHECK_MODULES([$1], [$2], [], [MEMLENS_MISSING([$2], [$3], [$4])])
  library_cflags="$library_cflags $$1_CFLAGS"
  LIBS="$$1_LIBS $LIBS"])

dnl MEMLENS_LIBRARY(library, function, header, Debian package, Fedora package)
AC_DEFUN([MEMLENS_LIBRARY], [
  AC_CHECK_HEADER([$3], [], [MEMLENS_MISSING([lib$1], [$4], [$5])])
  AC_SEARCH_LIBS([$2], [$1], [], [MEMLENS_MISSING([lib$1 with $2], [$4], [$5])])])

AC_SEARCH_LIBS([log], [m])
AC_SEARCH_LIBS([dlopen], [dl])
MEMLENS_PACKAGE([GLIB], [glib-2.0 >= 2.72], [libglib2.0-dev], [glib2-devel])
MEMLENS_PACKAGE([JANSSON], [jansson >= 2.13], [libjansson-dev], [jansson-devel])
MEMLENS_PACKAGE([ZSTD], [libzstd], [libzstd-dev], [libzstd-devel])
MEMLENS_PACKAGE([LZMA], [liblzma], [liblzma-dev], [xz-devel])
MEMLENS_PACKAGE([ZLIB], [zlib], [zlib1g-dev], [zlib-devel])
MEMLENS_LIBRARY([deflate], [libdeflate_zlib_decompress], [libdeflate.h], [libdeflate-dev],
  [libdeflate-devel])
MEMLENS_PACKAGE([NCURSES], [ncursesw], [libncurses-dev], [ncurses-devel])
MEMLENS_PACKAGE([LIBELF], [libelf], [libelf-dev], [elfutils-libelf-devel])
MEMLENS_LIBRARY([pfm], [pfm_initialize], [perfmon/pfmlib.h], [libpfm4-dev], [libpfm-devel])
MEMLENS_LIBRARY([Zydis], [ZydisDecoderDecodeFull], [Zydis/Zydis.h],
  [libzydis-dev 4.0 or later], [zydis-devel])
AC_SEARCH_LIBS([rust_demangle_callback], [iberty], [],
  [MEMLENS_MISSING([libiberty], [libiberty-dev], [binutils-devel])])
AC_CHECK_HEADERS([libiberty/demangle.h])

dnl record --latency needs libbpf, and clang to compile its BPF program. It is only for x86-64.
AC_ARG_WITH([libbpf], [AS_HELP_STRING([--without-libbpf], [leave out record --latency])])
AC_ARG_VAR([CLANG], [the compiler of the BPF program])
AC_CHECK_DECL([__x86_64__], [], [with_libbpf=no])
AS_IF([test "$with_libbpf" != no], [
  AC_CHECK_PROGS([CLANG], [clang])
  PKG_CHECK_MODULES([LIBBPF], [libbpf >= 1.0], [bpf_program=${CLANG:+yes}], [bpf_program=])
  AS_IF([test -n "$bpf_program"], [
    AC_DEFINE([HAVE_BPF_PROGRAM], [1], [Define if record --latency is built.])
    library_cflags="$library_cflags $LIBBPF_CFLAGS"
    LIBS="$LIBBPF_LIBS $LIBS"],
    [test "$with_libbpf" = yes],
    [MEMLENS_MISSING([libbpf or clang], [libbpf-dev and clang], [libbpf-devel and clang])],
    [AC_MSG_WARN([libbpf or clang is missing, so there will be no record --latency])])])
AM_CONDITIONAL([BPF_PROGRAM], [test -n "$bpf_program"])
dnl Debian keeps the kernel's asm/ headers in a folder that clang does not search for BPF.
AC_SUBST([BPF_CPPFLAGS], ["$LIBBPF_CFLAGS -idirafter /usr/include/x86_64-linux-gnu"])

dnl Release 20210528 has no pkg-config file, and Debian 13's names a folder that is not there.
PKG_CHECK_MODULES([LIBDWARF], [libdwarf], [], [
  AC_CHECK_HEADER([libdwarf/libdwarf.h], [],
    [MEMLENS_MISSING([libdwarf], [libdwarf-dev], [libdwarf-devel])])
  LIBDWARF_LIBS=-ldwarf])
LIBDWARF_CFLAGS="$LIBDWARF_CFLAGS -I/usr/include/libdwarf"
LIBS="$LIBDWARF_LIBS $LIBS"

dnl Our warnings are not for other people's headers.
AC_SUBST([LIBRARY_CPPFLAGS],
  [$(echo " $LIBDWARF_CFLAGS $library_cflags" | sed 's/ -I/ -isystem /g')])

AC_ARG_ENABLE([werror], [AS_HELP_STRING([--enable-werror], [make warnings errors])])
AS_IF([test "$enable_werror" = yes], [WERROR=-Werror])
AC_SUBST([WERROR])
AC_ARG_ENABLE([sanitizers],
  [AS_HELP_STRING([--enable-sanitizers], [build with AddressSanitizer, UBSan and libFuzzer (clang)])])
AS_IF([test "$enable_sanitizers" = yes],
  [CHECK_CFLAGS="$CHECK_CFLAGS -fsanitize=address,undefined,fuzzer-no-link -fno-sanitize-recover=all"])
AC_ARG_ENABLE([thread-sanitizer],
  [AS_HELP_STRING([--enable-thread-sanitizer], [build with ThreadSanitizer])])
AS_IF([test "$enable_thread_sanitizer" = yes], [CHECK_CFLAGS="$CHECK_CFLAGS -fsanitize=thread"])
AC_SUBST([CHECK_CFLAGS])
AM_CONDITIONAL([FUZZER], [test "$enable_sanitizers" = yes])

AC_CONFIG_FILES([Makefile])
AC_OUTPUT
