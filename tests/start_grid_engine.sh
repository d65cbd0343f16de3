#!/usr/bin/env bash
# Runs a private Grid Engine of four slots until it gets SIGTERM, with all its files in DIR. Its daemons cannot be
# bound to one address, so they get a network namespace that has only loopback. That takes root.
# Usage: tests/start_grid_engine.sh DIR, then wait for DIR/ready and put DIR/clients first on PATH
set -euo pipefail

[ "${2:-}" = inside ] || exec unshare --net "$0" "$1" inside
ip link set lo up

dir=$1
programs=/usr/lib/gridengine share=/usr/share/gridengine
host=$(hostname)
settings=(SGE_ROOT="$dir" SGE_CELL=default SGE_QMASTER_PORT=6444 SGE_EXECD_PORT=6445)
export "${settings[@]}"
PATH=$programs:$PATH

mkdir -p "$dir"/{default/common,qmaster/job_scripts,execd,spool,clients,bin,lib,utilbin}
cd "$dir"
for folder in bin lib utilbin; do
  ln -s "$programs" "$folder/$("$share/util/arch")"
done
for client in qsub qstat qdel qmod qalter; do
  command=$(printf '%q ' nsenter --net=/proc/$$/ns/net env "${settings[@]}" "$programs/$client")
  printf '#!/usr/bin/env bash\nexec %s "$@"\n' "$command" >"clients/$client"
  chmod +x "clients/$client"
done

sed -e "s|/var/spool/gridengine/spooldb|$dir/spool|; s|/var/spool/gridengine|$dir|; s|/usr/sbin|$dir/bin|" \
  -e "s|sgeadmin|none|" "$share/default-bootstrap" >default/common/bootstrap
sed -E "s|/var/spool/gridengine|$dir|; s|^(min_[ug]id).*|\1 0|; s|/usr/bin/mail|/bin/true|
  s|^(login_shells).*|\1 none|; s|^(load_report_time).*|\1 0:0:2|" "$share/default-configuration" >configuration
echo "$host" >default/common/act_qmaster
echo "$host localhost" >default/common/host_aliases
spoolinit berkeleydb libspoolb "$dir/spool" init
spooldefaults configuration configuration
spooldefaults complexes "$share/util/resources/centry"
spooldefaults usersets "$share/util/resources/usersets"
spooldefaults managers root

daemons=()
trap 'kill -9 "${daemons[@]}"; wait' EXIT
SGE_ND=1 sge_qmaster >/dev/null &
daemons+=($!)
until qconf -sh; do sleep 0.2; done
qconf -as "$host"
qconf -Ap "$share/util/resources/pe/smp"
qconf -ssconf | sed -E 's/^(schedule_interval).*/\1 0:0:1/; s/^(flush_(submit|finish)_sec).*/\1 1/' >scheduler
qconf -Msconf scheduler
qconf -sq | sed -E "s/^(qname).*/\1 all.q/; s/^(hostlist).*/\1 $host/; s/^(slots).*/\1 4/; s/^(pe_list).*/\1 smp/
  s/^(load_thresholds).*/\1 NONE/" >queue
qconf -Aq queue
SGE_ND=1 sge_execd >/dev/null &
daemons+=($!)
touch ready
wait
