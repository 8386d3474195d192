AM_CPPFLAGS = -D_GNU_SOURCE -D_FILE_OFFSET_BITS=64 -include config.h \
	-DTOP_SOURCE_DIRECTORY=\"$(srcdir)\" \
	-DPACKAGE_LIBRARY_DIRECTORY=\"$(pkglibdir)\" \
	-I$(srcdir) -I$(srcdir)/include -I$(srcdir)/src $(LIBRARY_CPPFLAGS)
warnings = -Wall -Wextra -Wshadow -Wconversion -Wformat=2 -Wstrict-prototypes \
	-Wmissing-prototypes -Wvla -Wundef -Wwrite-strings -Wcast-qual \
	-Wno-missing-field-initializers
AM_CFLAGS = -std=gnu11 $(warnings) $(WERROR) $(CHECK_CFLAGS)

# All but main() and the host, so that a test can link a simulated PMU in its place.
noinst_LIBRARIES = libmemlens.a
ARFLAGS = cr
libmemlens_a_SOURCES = \
	arch/amd/ibs.c arch/amd/ibs.h \
	arch/amd/ibs_plan.c \
	arch/amd/registers.h \
	arch/backends.c \
	arch/common/data_source.c arch/common/data_source.h \
	arch/common/pmu.c arch/common/pmu.h \
	arch/generic.c arch/generic.h \
	arch/intel/cores.c arch/intel/cores.h \
	arch/intel/pebs.c arch/intel/pebs.h \
	arch/intel/pebs_plan.c \
	arch/timer/timed_loads.c arch/timer/timed_loads.h \
	arch/timer/timer.c arch/timer/timer.h \
	arch/timer/timer_plan.c \
	include/memlens/alloc_log.h \
	include/memlens/backend.h \
	include/memlens/cleanup.h \
	include/memlens/error.h \
	include/memlens/event.h \
	include/memlens/host.h \
	include/memlens/plan.h \
	include/memlens/sample.h \
	src/aggregate/access_pattern.c src/aggregate/access_pattern.h \
	src/aggregate/bins.c src/aggregate/bins.h \
	src/aggregate/blocks.c src/aggregate/blocks.h \
	src/aggregate/bursts.c src/aggregate/bursts.h \
	src/aggregate/callchain.c src/aggregate/callchain.h \
	src/aggregate/catalog.h \
	src/aggregate/cells.c src/aggregate/cells.h \
	src/aggregate/collector.h \
	src/aggregate/contention.c src/aggregate/contention.h \
	src/aggregate/distribution.c src/aggregate/distribution.h \
	src/aggregate/footprint.c src/aggregate/footprint.h \
	src/aggregate/packed_tally.c src/aggregate/packed_tally.h \
	src/aggregate/page_faults.c src/aggregate/page_faults.h \
	src/aggregate/replays.c src/aggregate/replays.h \
	src/aggregate/profile.c src/aggregate/profile.h \
	src/aggregate/references.c src/aggregate/references.h \
	src/aggregate/running_sums.c src/aggregate/running_sums.h \
	src/aggregate/tally.c src/aggregate/tally.h \
	src/aggregate/timeline.c src/aggregate/timeline.h \
	src/aggregate/tlb_census.c src/aggregate/tlb_census.h \
	src/aggregate/vma_uses.c src/aggregate/vma_uses.h \
	src/aggregate/wide.h \
	src/base/bins.h \
	src/base/cursor.h \
	src/base/destination.c src/base/destination.h \
	src/base/files.c src/base/files.h \
	src/base/glob.h \
	src/base/intern_table.c src/base/intern_table.h \
	src/base/invoker.c src/base/invoker.h \
	src/base/large_stack.c src/base/large_stack.h \
	src/base/order.h \
	src/base/names.c src/base/names.h \
	src/base/output.c src/base/output.h \
	src/base/proc_files.c src/base/proc_files.h \
	src/base/quantity.c src/base/quantity.h \
	src/base/text.c src/base/text.h \
	src/base/unpack.c src/base/unpack.h \
	src/base/workqueue.c src/base/workqueue.h \
	src/cli/annotate.c \
	src/cli/archive.c src/cli/archive.h \
	src/cli/cli.c src/cli/cli.h \
	src/cli/console.c src/cli/console.h \
	src/cli/compare.c \
	src/cli/compare_kernels.c src/cli/compare_kernels.h \
	src/cli/compare_options.c src/cli/compare_options.h \
	src/cli/diff.c \
	src/cli/diff_options.c src/cli/diff_options.h \
	src/cli/doctor.c \
	src/cli/export.c \
	src/cli/flame.c \
	src/cli/layout.c \
	src/cli/plot.c \
	src/cli/record.c src/cli/record.h \
	src/cli/report.c src/cli/report.h \
	src/cli/run.c \
	src/cli/sharing.c \
	src/cli/table_options.c src/cli/table_options.h \
	src/cli/timeline.c \
	src/cli/top.c \
	src/cli/view.c src/cli/view.h \
	src/compare/run_folder.c src/compare/run_folder.h \
	src/compare/runner.c src/compare/runner.h \
	src/doctor/diagnosis.c src/doctor/diagnosis.h \
	src/doctor/expectations.c src/doctor/expectations.h \
	src/doctor/folder.c src/doctor/folder.h \
	src/doctor/planted.c src/doctor/planted.h \
	src/doctor/self_test.c src/doctor/self_test.h \
	src/doctor/survey.c src/doctor/survey.h \
	src/perfdata/alloc_events.c src/perfdata/alloc_events.h \
	src/perfdata/bytes.h \
	src/perfdata/chain.h \
	src/perfdata/counters.h \
	src/perfdata/cursor.h \
	src/perfdata/deferred_chains.c src/perfdata/deferred_chains.h \
	src/perfdata/directory.c src/perfdata/directory.h \
	src/perfdata/extension.c src/perfdata/extension.h \
	src/perfdata/feature_reader.c src/perfdata/feature_reader.h \
	src/perfdata/feature_writer.c src/perfdata/feature_writer.h \
	src/perfdata/format.h \
	src/perfdata/group_counts.c src/perfdata/group_counts.h \
	src/perfdata/input.c src/perfdata/input.h \
	src/perfdata/jitdump.c src/perfdata/jitdump.h \
	src/perfdata/memory_map.c src/perfdata/memory_map.h \
	src/perfdata/ordered_events.c src/perfdata/ordered_events.h \
	src/perfdata/packer.c src/perfdata/packer.h \
	src/perfdata/reader.c src/perfdata/reader.h \
	src/perfdata/recorder_usage.h \
	src/perfdata/recording.c src/perfdata/recording.h \
	src/perfdata/sample_editor.c src/perfdata/sample_editor.h \
	src/perfdata/sample_parser.c src/perfdata/sample_parser.h \
	src/perfdata/replay.c src/perfdata/replay.h \
	src/perfdata/shortfall.c src/perfdata/shortfall.h \
	src/perfdata/sideband.c src/perfdata/sideband.h \
	src/perfdata/splice.c src/perfdata/splice.h \
	src/perfdata/stored_chains.c src/perfdata/stored_chains.h \
	src/perfdata/stream.c src/perfdata/stream.h \
	src/perfdata/throttling.c src/perfdata/throttling.h \
	src/perfdata/writer.c src/perfdata/writer.h \
	src/process/address_space.c src/process/address_space.h \
	src/process/allocations.c src/process/allocations.h \
	src/process/heap_search.c src/process/heap_search.h \
	src/process/image.c src/process/image.h \
	src/process/jit_history.c src/process/jit_history.h \
	src/process/jit_image.c src/process/jit_image.h \
	src/process/locator.c src/process/locator.h \
	src/process/processes.c src/process/processes.h \
	src/process/threads.c src/process/threads.h \
	src/process/vma.c src/process/vma.h \
	src/query/accesses.c src/query/accesses.h \
	src/query/clock_rate.c src/query/clock_rate.h \
	src/query/code_keys.c src/query/code_keys.h \
	src/query/column.c src/query/column.h \
	src/query/context_keys.c \
	src/query/data_keys.c src/query/data_keys.h \
	src/query/filter.c src/query/filter.h \
	src/query/function_names.c src/query/function_names.h \
	src/query/key.h \
	src/query/keys.c src/query/keys.h \
	src/query/line_labels.c \
	src/query/line_labels.h \
	src/query/ranking.c src/query/ranking.h \
	src/record/code/code_capture.c src/record/code/code_capture.h \
	src/record/code/code_map.c src/record/code/code_map.h \
	src/record/code/live_code.c src/record/code/live_code.h \
	src/record/code/moved_text.c src/record/code/moved_text.h \
	src/record/code/running_code.c src/record/code/running_code.h \
	src/record/command/account.c src/record/command/account.h \
	src/record/command/descendants.c src/record/command/descendants.h \
	src/record/command/signals.c src/record/command/signals.h \
	src/record/command/stopwatch.c src/record/command/stopwatch.h \
	src/record/command/workload.c src/record/command/workload.h \
	src/record/events/dry_run.c src/record/events/dry_run.h \
	src/record/events/events.c src/record/events/events.h \
	src/record/events/machine.c \
	src/record/events/plan.c \
	src/record/events/refusal.c \
	src/record/events/setup.c src/record/events/setup.h \
	src/record/events/task_filter.c src/record/events/task_filter.h \
	src/record/jit/jit_capture.c src/record/jit/jit_capture.h \
	src/record/jit/jit_map_reader.c src/record/jit/jit_map_reader.h \
	src/record/jobs/alloc_log.c \
	src/record/jobs/alloc_reach.c src/record/jobs/alloc_reach.h \
	src/record/jobs/counters.c \
	src/record/jobs/coverage.c \
	src/record/jobs/load_timer.c \
	src/record/jobs/moved_mappings.c \
	src/record/jobs/page_watch.c \
	src/record/jobs/region_log.c \
	src/record/jobs/rewriting.c \
	src/record/jobs/side_job.h \
	src/record/jobs/symbol_capture.c \
	src/record/jobs/thinning.c \
	src/record/latency/bpf/protocol.h \
	src/record/latency/branch_predictor.c src/record/latency/branch_predictor.h \
	src/record/latency/cpu_model.c src/record/latency/cpu_model.h \
	src/record/latency/dataflow.c src/record/latency/dataflow.h \
	src/record/latency/line_latency.c src/record/latency/line_latency.h \
	src/record/latency/replayer.c src/record/latency/replayer.h \
	src/record/latency/shared_lines.c src/record/latency/shared_lines.h \
	src/record/latency/burst_loads.c src/record/latency/burst_loads.h \
	src/record/latency/burst_program.c src/record/latency/burst_program.h \
	src/record/latency/code_table.c src/record/latency/code_table.h \
	src/record/latency/quotas.c src/record/latency/quotas.h \
	src/record/latency/calibration.c src/record/latency/calibration.h \
	src/record/periods/period_choice.c src/record/periods/period_choice.h \
	src/record/periods/period_control.c src/record/periods/period_control.h \
	src/record/recorder.c src/record/recorder.h \
	src/record/rounds.c src/record/rounds.h \
	src/record/side_jobs.c src/record/side_jobs.h \
	src/record/stalls.c src/record/stalls.h \
	src/record/synthesize.c src/record/synthesize.h \
	src/record/system/event_reading.h \
	src/record/system/priority.c src/record/system/priority.h \
	src/record/system/proc_maps.c src/record/system/proc_maps.h \
	src/record/system/ring.h \
	src/record/system/shared_log.c src/record/system/shared_log.h \
	src/record/system/system_counters.c src/record/system/system_counters.h \
	src/record/system/tasks.c src/record/system/tasks.h \
	src/record/unwind/unwinding.c src/record/unwind/unwinding.h \
	src/render/document.c src/render/document.h \
	src/render/embed.h \
	src/render/flame.c src/render/flame.h \
	src/render/gnuplot.c src/render/gnuplot.h \
	src/render/grid.c src/render/grid.h \
	src/render/histogram.c src/render/histogram.h \
	src/render/html.c \
	src/render/json.c src/render/json.h \
	src/render/latex.c \
	src/render/markdown.c \
	src/render/printout.c src/render/printout.h \
	src/render/style.c src/render/style.h \
	src/render/table.c src/render/table.h \
	src/render/text.c \
	src/session/code_cache.c src/session/code_cache.h \
	src/session/archived_samples.c src/session/archived_samples.h \
	src/session/pipeline.c src/session/pipeline.h \
	src/session/pooling.c src/session/pooling.h \
	src/session/scrubber.c src/session/scrubber.h \
	src/session/session.c src/session/session.h \
	src/session/state.h \
	src/session/user_stacks.c src/session/user_stacks.h \
	src/session/worker.c src/session/worker.h \
	src/symbolize/archive.c src/symbolize/archive.h \
	src/symbolize/archive_writer.c src/symbolize/archive_writer.h \
	src/symbolize/common/access.c src/symbolize/common/access.h \
	src/symbolize/common/cache.c src/symbolize/common/cache.h \
	src/symbolize/common/elf_file.c src/symbolize/common/elf_file.h \
	src/symbolize/common/elf_symbols.c src/symbolize/common/elf_symbols.h \
	src/symbolize/common/elf_tables.c src/symbolize/common/elf_tables.h \
	src/symbolize/common/finder.c src/symbolize/common/finder.h \
	src/symbolize/common/go_table.c src/symbolize/common/go_table.h \
	src/symbolize/common/numbers.h \
	src/symbolize/common/patch_sites.c src/symbolize/common/patch_sites.h \
	src/symbolize/common/relocation.c src/symbolize/common/relocation.h \
	src/symbolize/common/symbols.c src/symbolize/common/symbols.h \
	src/symbolize/common/types.h \
	src/symbolize/data_objects.c src/symbolize/data_objects.h \
	src/symbolize/dwarf/debug_info.c src/symbolize/dwarf/debug_info.h \
	src/symbolize/dwarf/declarations.c src/symbolize/dwarf/declarations.h \
	src/symbolize/dwarf/definitions.c src/symbolize/dwarf/definitions.h \
	src/symbolize/dwarf/dwarf_file.c src/symbolize/dwarf/dwarf_file.h \
	src/symbolize/dwarf/entries.c src/symbolize/dwarf/entries.h \
	src/symbolize/dwarf/helper_process.c src/symbolize/dwarf/helper_process.h \
	src/symbolize/dwarf/helpers.c src/symbolize/dwarf/helpers.h \
	src/symbolize/dwarf/layouts.c src/symbolize/dwarf/layouts.h \
	src/symbolize/dwarf/library_names.c src/symbolize/dwarf/library_names.h \
	src/symbolize/dwarf/library_types.c src/symbolize/dwarf/library_types.h \
	src/symbolize/dwarf/line_table.c src/symbolize/dwarf/line_table.h \
	src/symbolize/dwarf/lists.c src/symbolize/dwarf/lists.h \
	src/symbolize/dwarf/locations.c src/symbolize/dwarf/locations.h \
	src/symbolize/dwarf/object_access.c src/symbolize/dwarf/object_access.h \
	src/symbolize/dwarf/queries.c src/symbolize/dwarf/queries.h \
	src/symbolize/dwarf/scopes.c src/symbolize/dwarf/scopes.h \
	src/symbolize/dwarf/skim.c src/symbolize/dwarf/skim.h \
	src/symbolize/dwarf/type_names.c src/symbolize/dwarf/type_names.h \
	src/symbolize/dwarf/type_table.c src/symbolize/dwarf/type_table.h \
	src/symbolize/dwarf/typed_code.c src/symbolize/dwarf/typed_code.h \
	src/symbolize/dwarf/variables.c src/symbolize/dwarf/variables.h \
	src/symbolize/image_symbols.c src/symbolize/image_symbols.h \
	src/symbolize/jit_files.c src/symbolize/jit_files.h \
	src/symbolize/kernel.c src/symbolize/kernel.h \
	src/symbolize/module_files.c src/symbolize/module_files.h \
	src/symbolize/origin.c src/symbolize/origin.h \
	src/symbolize/own_code.c src/symbolize/own_code.h \
	src/symbolize/local_files.c src/symbolize/local_files.h \
	src/symbolize/resolver.c src/symbolize/resolver.h \
	src/symbolize/source.c src/symbolize/source.h \
	src/symbolize/symbol_text.c src/symbolize/symbol_text.h \
	src/symbolize/types/analysis.c src/symbolize/types/analysis.h \
	src/symbolize/types/answer.c src/symbolize/types/answer.h \
	src/symbolize/types/calling_convention.c src/symbolize/types/calling_convention.h \
	src/symbolize/types/evaluator.c src/symbolize/types/evaluator.h \
	src/symbolize/types/flow_graph.c src/symbolize/types/flow_graph.h \
	src/symbolize/types/function_info.h \
	src/symbolize/types/image_facts.c src/symbolize/types/image_facts.h \
	src/symbolize/types/member_path.c src/symbolize/types/member_path.h \
	src/symbolize/types/seed_sets.c src/symbolize/types/seed_sets.h \
	src/symbolize/types/transfer.c src/symbolize/types/transfer.h \
	src/symbolize/types/type.c src/symbolize/types/type.h \
	src/symbolize/types/union_pointer.c src/symbolize/types/union_pointer.h \
	src/symbolize/types/value.c src/symbolize/types/value.h \
	src/symbolize/unwind/entries.c src/symbolize/unwind/entries.h \
	src/symbolize/unwind/rule.h \
	src/symbolize/unwind/table.c src/symbolize/unwind/table.h \
	src/symbolize/unwind/unwinder.c src/symbolize/unwind/unwinder.h \
	src/views/annotate/annotation.c src/views/annotate/annotation.h \
	src/views/annotate/output.c src/views/annotate/output.h \
	src/views/basis.c src/views/basis.h \
	src/views/calls/call_tree.c src/views/calls/call_tree.h \
	src/views/calls/output.c src/views/calls/output.h \
	src/views/caveats.c src/views/caveats.h \
	src/views/diff/comparison.c src/views/diff/comparison.h \
	src/views/diff/data.c \
	src/views/diff/experiment.h \
	src/views/diff/noise.c src/views/diff/noise.h \
	src/views/diff/significance.c src/views/diff/significance.h \
	src/views/diff/timed_changes.c src/views/diff/timed_changes.h \
	src/views/diff/cross_checks.c src/views/diff/cross_checks.h \
	src/views/diff/explanation.c src/views/diff/explanation.h \
	src/views/diff/gate.c src/views/diff/gate.h \
	src/views/diff/quantity.c src/views/diff/quantity.h \
	src/views/diff/heap_sites.c src/views/diff/heap_sites.h \
	src/views/diff/identity.c src/views/diff/identity.h \
	src/views/diff/match.c src/views/diff/match.h \
	src/views/diff/output.c src/views/diff/output.h \
	src/views/diff/results.h \
	src/views/diff/shift.c src/views/diff/shift.h \
	src/views/diff/statistics.c src/views/diff/statistics.h \
	src/views/export/pprof.c src/views/export/pprof.h \
	src/views/export/samples.c src/views/export/samples.h \
	src/views/figures.c src/views/figures.h \
	src/views/input.c src/views/input.h \
	src/views/layout/arrangement.c src/views/layout/arrangement.h \
	src/views/layout/json.c \
	src/views/layout/output.c src/views/layout/output.h \
	src/views/layout/proposal.c src/views/layout/proposal.h \
	src/views/layout/conflicts.c src/views/layout/conflicts.h \
	src/views/layout/source.c src/views/layout/source.h \
	src/views/layout/usage.c src/views/layout/usage.h \
	src/views/layout/wording.c src/views/layout/wording.h \
	src/views/plot/bars.c src/views/plot/bars.h \
	src/views/plot/chart.c src/views/plot/chart.h \
	src/views/plot/latency.c src/views/plot/latency.h \
	src/views/plot/script.c src/views/plot/script.h \
	src/views/plot/wording.c src/views/plot/wording.h \
	src/views/report/advice.c src/views/report/advice.h \
	src/views/report/answer.c src/views/report/answer.h \
	src/views/report/finding.h \
	src/views/report/finding_search.c src/views/report/finding_search.h \
	src/views/report/findings.c src/views/report/findings.h \
	src/views/report/gains.c src/views/report/gains.h \
	src/views/report/line_rules.c \
	src/views/report/profile_rules.c \
	src/views/report/data.c \
	src/views/report/output.c src/views/report/output.h \
	src/views/report/report.c src/views/report/report.h \
	src/views/report/verdict.c src/views/report/verdict.h \
	src/views/sharing/output.c src/views/sharing/output.h \
	src/views/sharing/sharing.c src/views/sharing/sharing.h \
	src/views/summary.c src/views/summary.h \
	src/views/timeline/timeline.c src/views/timeline/timeline.h \
	src/views/top/live.c src/views/top/live.h \
	src/views/top/screen.c src/views/top/screen.h \
	src/views/values.c src/views/values.h \
	src/x86/disassembly.c src/x86/disassembly.h \
	src/x86/effect.c src/x86/effect.h \
	src/x86/listing.c src/x86/listing.h \
	src/x86/operand.c src/x86/operand.h \
	src/x86/step.h \
	src/x86/step_decoder.c src/x86/step_decoder.h \
	src/x86/step_operands.c src/x86/step_operands.h \
	src/x86/step_rules.c src/x86/step_rules.h

plot_scripts = plots/bars.gp plots/bins.gp plots/common.gp plots/cumulative.gp plots/diff.gp \
	plots/heat.gp plots/histogram.gp plots/levels.gp plots/sites.gp
page_files = src/render/page/flame.css src/render/page/flame.js \
	src/render/page/page.css src/render/page/page.js
src/views/plot/script.$(OBJEXT): $(plot_scripts)
src/render/flame.$(OBJEXT) src/render/html.$(OBJEXT): $(page_files)

# The BPF program, which burst_program.c embeds. It needs -g for the BTF that describes its types.
bpf_folder = src/record/latency/bpf
bpf_sources = $(bpf_folder)/bits.h $(bpf_folder)/burst.bpf.c $(bpf_folder)/integer.h $(bpf_folder)/interpreter.h \
	$(bpf_folder)/kernel_types.h $(bpf_folder)/machine.h $(bpf_folder)/maps.h \
	$(bpf_folder)/memory.h $(bpf_folder)/ram.h $(bpf_folder)/reading.h $(bpf_folder)/vector.h
bpf_flags = -target bpf -mcpu=v3 -std=gnu11 -ffreestanding -D__x86_64__ -I$(srcdir)/src \
	$(BPF_CPPFLAGS)
burst.bpf.o: $(bpf_sources) $(bpf_folder)/protocol.h src/x86/step.h
	$(AM_V_CC)$(CLANG) $(bpf_flags) $(warnings) -Wno-missing-prototypes $(WERROR) -O2 -g \
		-fdebug-compilation-dir=. \
		-c $(srcdir)/$(bpf_folder)/burst.bpf.c -o $@
if BPF_PROGRAM
src/record/latency/burst_program.$(OBJEXT): burst.bpf.o
endif
CLEANFILES = burst.bpf.o

pkginclude_HEADERS = include/memlens/region.h

plotsdir = $(pkgdatadir)/plots
dist_plots_DATA = $(plot_scripts)
dist_man_MANS = man/memlens.1
nobase_dist_doc_DATA = README.md LICENSE CHANGELOG.md \
	docs/compare.md docs/data.md docs/development.md docs/figure-column.svg \
	docs/figure-default.svg docs/figure.md docs/findings.md docs/format.md docs/hardware.md \
	docs/hot-spot.md docs/hot-spot.svg docs/json.md docs/kernels.md docs/latency.md \
	docs/layout.md docs/performance.md docs/recording.md docs/reports.md docs/symbols.md \
	docs/timer.md docs/types.md docs/views.md \
	examples/connections.c examples/counters.c examples/matrix.c examples/phases.c

bashdir = $(datadir)/bash-completion/completions
dist_bash_DATA = completions/memlens
zshdir = $(datadir)/zsh/site-functions
dist_zsh_DATA = completions/_memlens

EXTRA_DIST = $(bpf_sources) $(page_files) $(srcdir)/bench/*.py $(srcdir)/bench/*.c bench/json.cpp \
	bench/layouts.gdb $(srcdir)/bench/answer_key/*.[ch] $(srcdir)/examples/*.c \
	examples/shop.sites scripts tests/run.py $(srcdir)/tests/*/*.py tests/fixtures tests/recordings \
	tests/fuzz/types.cc tests/guest/README.md tests/guest/init \
	tests/guest/model tests/guest/programs tests/guest/qemu

bin_PROGRAMS = memlens
memlens_SOURCES = src/cli/main.c src/record/host_linux.c
LDADD = libmemlens.a
# The self-test must find its workloads by name in a stripped program too.
AM_LDFLAGS = '-Wl,--export-dynamic-symbol=planted_*'

# It is loaded into other people's programs, so it has no sanitizer and none of our libraries.
preloaddir = $(pkglibdir)
preload_PROGRAMS = libmemlens-allocs.so
libmemlens_allocs_so_SOURCES = \
	src/preload/allocs.c src/preload/linkage.c src/preload/linkage.h \
	src/preload/log.c src/preload/log.h src/preload/sampling.h \
	src/preload/stack.c src/preload/stack.h
libmemlens_allocs_so_CFLAGS = $(AM_CFLAGS) -fPIC -fvisibility=hidden -fno-sanitize=all
libmemlens_allocs_so_LINK = $(CC) $(CFLAGS) -shared -static-libgcc -Wl,--wrap=_Unwind_Find_FDE \
	-Wl,--as-needed,--hash-style=gnu,-z,initfirst,-z,now,-z,separate-code $(LDFLAGS) -o $@
libmemlens_allocs_so_LDADD =

check_PROGRAMS = examples/shop tests/synthesize tests/unit-tests tests/memlens-simulated \
	tests/list_accesses

examples_shop_SOURCES = examples/shop.c
examples_shop_CFLAGS = $(AM_CFLAGS) -g -fno-sanitize=all

tests_synthesize_SOURCES = \
	tests/support/synthesize.c tests/support/synthesize.h tests/support/synthesize_binary.c \
	tests/support/synthesize_op.c tests/support/synthesize_sites.c

tests_list_accesses_SOURCES = tests/support/list_accesses.c src/record/host_linux.c

simulator = \
	tests/support/pmu/counters.c tests/support/pmu/events.c tests/support/pmu/hardware.c \
	tests/support/pmu/machine.c tests/support/pmu/rules.c tests/support/pmu/simulator.h \
	tests/support/pmu/workload.c

tests_memlens_simulated_SOURCES = src/cli/main.c tests/support/pmu/planted.c $(simulator)
tests_memlens_simulated_LDFLAGS = $(AM_LDFLAGS) -Wl,--wrap=planted_run

tests_unit_tests_SOURCES = \
	tests/unit/planted_samples.c tests/unit/planted_samples.h tests/unit/test_collectors.c \
	tests/unit/test_latency.c tests/unit/test_decoders.c tests/unit/test_perfdata.c \
	tests/unit/test_distribution.c tests/unit/test_period_choice.c \
	tests/unit/test_type_analysis.c tests/unit/test_unwinder.c \
	tests/unit/test_resolve.c tests/unit/test_simulator.c \
	tests/unit/test_render.c \
	tests/unit/test_names.c tests/unit/test_resolver.c \
	tests/unit/test_allocations.c tests/unit/test_bursts.c \
	tests/unit/test_replay.c tests/unit/test_statistics.c tests/unit/test_timer.c tests/unit/test_verdict.c \
	tests/unit/unit.c tests/unit/unit.h
tests_unit_tests_SOURCES += $(simulator)
tests_unit_tests_LDADD = $(LDADD) -lcunit

if BPF_PROGRAM
check_PROGRAMS += tests/check_instructions tests/check_bursts
endif
native_interpreter = tests/interpreter/native.c tests/interpreter/native.h \
	tests/interpreter/tracee.c tests/interpreter/tracee.h
tests_check_instructions_SOURCES = tests/interpreter/check_instructions.c \
	tests/interpreter/instructions.s $(native_interpreter)
tests_check_bursts_SOURCES = tests/interpreter/check_bursts.c $(native_interpreter)

if FUZZER
check_PROGRAMS += tests/fuzzer
endif
tests_fuzzer_SOURCES = tests/fuzz/fuzzer.c tests/fuzz/debug_info.c tests/fuzz/debug_info.h \
	tests/fuzz/program.c tests/fuzz/program.h tests/fuzz/unwind.c tests/fuzz/unwind.h \
	src/record/host_linux.c
tests_fuzzer_LDFLAGS = -fsanitize=fuzzer

demo-programs: examples/shop tests/synthesize tests/list_accesses
test-programs: $(check_PROGRAMS)

check-local: all
	MEMLENS_BUILD=$(abs_builddir) python3 $(srcdir)/tests/run.py

print-cppflags:
	@echo $(DEFAULT_INCLUDES) $(AM_CPPFLAGS) -std=gnu11

print-bpf-flags:
	@echo $(bpf_flags)

.PHONY: demo-programs test-programs print-cppflags print-bpf-flags
