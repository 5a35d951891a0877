# awk -f runner/report.awk results.csv: prints the tables, and exits with 1 if any of polygen's programs failed.
BEGIN { FS = "," }
NR == 1 { for (i = 1; i <= NF; i++) column[i] = $i; next }
{
  for (i = 1; i <= NF; i++) row[column[i]] = $i
  kernel = row["kernel"]; tool = row["tool"]
  for (name in row) cell[kernel, tool, name] = row[name]
  if (tool == "polygen") kernels[++count] = kernel
  else rival[kernel] = tool
  if (row["status"] != "ok") {
    problems = problems sprintf("  %s, %s: %s: %s\n", kernel, tool, row["status"], row["detail"])
    failed += (tool == "polygen")
  }
}

function ours(kernel, name) { return cell[kernel, "polygen", name] }
function theirs(kernel, name) { return cell[kernel, rival[kernel], name] }
function both_ran(kernel) { return ours(kernel, "status") == "ok" && theirs(kernel, "status") == "ok" }
function speedup(kernel, name) { return theirs(kernel, name) / ours(kernel, name) }
function rate(kernel, seconds) { return sprintf("%.1f", ours(kernel, "amount") / seconds / 1e9) }

function verdict(ratio, target) {
  return row["emulated"] == 1 ? "not judged" : ratio >= target ? "met" : "missed"
}

function milliseconds(kernel, tool, name) { return sprintf("%.3f", 1000 * cell[kernel, tool, name]) }

function print_times(    format, i, k, t, tool) {
  format = "%-18s %-8s %-12s %8s %4s %9s %10s %10s %10s %10s  %s\n"
  printf format, "kernel", "tool", "status", "error", "runs", "launches", "kernels ms", "in ms", "out ms",
    "whole ms", "cost model"
  for (i = 1; i <= count; i++)
    for (t = 0; t <= (rival[k = kernels[i]] != ""); t++) {
      tool = t ? rival[k] : "polygen"
      if (cell[k, tool, "status"] != "ok")
        printf "%-18s %-8s %s\n", t ? "" : k, tool, cell[k, tool, "status"]
      else
        printf format, t ? "" : k, tool, "ok", cell[k, tool, "error"], cell[k, tool, "runs"], cell[k, tool, "launches"],
          milliseconds(k, tool, "kernel_seconds"), milliseconds(k, tool, "to_device_seconds"),
          milliseconds(k, tool, "to_host_seconds"), milliseconds(k, tool, "whole_seconds"),
          t ? "" : ours(k, "cost_model") ~ /^host/ ? "host" : ours(k, "cost_model")
    }
}

function print_shares(tool, title, unit,    format, i, k, has_title, share) {
  format = "%-18s %16s %16s %8s  %s\n"
  for (i = 1; i <= count; i++) {
    if (rival[k = kernels[i]] != tool) continue
    if (!has_title++) printf "\n" format, "Against " title, "polygen " unit, title " " unit, "share", "target 70%"
    share = both_ran(k) ? speedup(k, "kernel_seconds") : 0
    printf format, k, ours(k, "status") == "ok" ? rate(k, ours(k, "kernel_seconds")) : ours(k, "status"),
      theirs(k, "status") == "ok" ? rate(k, theirs(k, "kernel_seconds")) : theirs(k, "status"),
      share ? sprintf("%.1f%%", 100 * share) : "-", share ? verdict(share, 0.7) : "-"
  }
}

function print_speedups(    i, k, all, pairs, kernel_logs, whole_logs, left_out) {
  for (i = 1; i <= count; i++) {
    if (rival[k = kernels[i]] != "ppcg") continue
    if (!all++) printf "\n%-18s %10s %10s\n", "Speedup over PPCG", "kernels", "whole"
    if (!both_ran(k)) { left_out = left_out " " k; continue }
    pairs++
    kernel_logs += log(speedup(k, "kernel_seconds")); whole_logs += log(speedup(k, "whole_seconds"))
    printf "%-18s %9.2fx %9.2fx\n", k, speedup(k, "kernel_seconds"), speedup(k, "whole_seconds")
  }
  if (pairs)
    printf "%-18s %9.2fx %9.2fx  over %d of %d; target 2x for kernels: %s\n", "geomean", exp(kernel_logs / pairs),
      exp(whole_logs / pairs), pairs, all, verdict(exp(kernel_logs / pairs), 2)
  if (left_out != "") print "Left out, as one side failed:" left_out
  if (!all) print "\nNo output of PPCG was run, so its target (2x in the geomean) is not judged."
}

END {
  warning = "EMULATED: the checks and the counts hold, but every time, rate and ratio is meaningless."
  print (row["emulated"] == 1 ? warning : row["device"]) "\n"
  print_times()
  print_shares("cublas", "cuBLAS", "GFLOP/s")
  print_shares("copy", "copy", "GB/s")
  print_speedups()
  if (problems != "") printf "\nWithout a time:\n%s", problems
  printf "\n%d of polygen's %d programs passed, at size %s.\n", count - failed, count, row["size"]
  if (row["emulated"] == 1) print warning
  exit (failed || !count)
}
