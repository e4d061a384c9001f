// Landlock needs no namespaces, only three system calls. Node cannot make them; perl, which is nearly everywhere, can.
import { isInside } from "../files/paths.js";
import { gpuDevices } from "./devices.js";
import { isSolid, type Layout, type Rule } from "./layout.js";

/** Per architecture: the numbers of prctl, capget and socket, and the name that seccomp knows it by. */
const SYSTEM_CALLS: Record<string, number[]> = { x64: [157, 125, 41, 0xc000003e], arm64: [167, 90, 198, 0xc00000b7] };
const DEVICES = ["null", "zero", "full", "tty", "ptmx", "pts", "shm"].map((name) => `/dev/${name}`);

const SCRIPT = String.raw`
my ($prctl, $capget, $socket, $arch, $network) = map { $_ + 0 } splice @ARGV, 0, 5;
my $abi = syscall 444, 0, 0, 1;
die "this kernel has no Landlock, or one older than Linux 5.19\n" if $abi < 2;
# All file rights; from version 3 also truncating, from 9 connecting to sockets.
my $all = 0x3fff | ($abi >= 3) << 14 | ($abi >= 9) << 16;
my %rights = (list => 8, read => 13, write => $all & ~0x840);
# From version 6, signals and abstract sockets stay inside too.
my $attributes = pack "QQQ", $all, 0, $abi >= 6 ? 3 : 0;
my $ruleset = syscall 444, $attributes, 24, 0;
die "Landlock: $!\n" if $ruleset < 0;
# Landlock can only allow, so a path is hidden by allowing everything beside it.
my (%hidden, %above);
sub allow {
  my ($kind, $path) = @_;
  return if $kind eq "read" && $hidden{$path};
  if ($kind eq "read" && $above{$path}) {
    opendir my $folder, $path or return;
    $path =~ s,/$,,;
    allow($kind, $_) for grep { !-l } map { "$path/$_" } grep { $_ ne "." && $_ ne ".." } readdir $folder;
    return;
  }
  sysopen my $file, $path, 010000000 or return;
  my $rule = pack "Ql", $rights{$kind} & (-d $file ? $all : 0x14007), fileno $file;
  syscall 445, $ruleset, 1, $rule, 0;
}
while ((my $kind = shift) ne "--") {
  my $path = shift;
  if ($kind ne "hide") { allow($kind, $path); next }
  $hidden{$path} = 1;
  $above{$path || "/"} = 1 while $path =~ s,/[^/]*\z,,;
}
# Root keeps only what it needs to work on other users' files.
my ($header, $sets) = (pack("Li", 0x20080522, 0), "\0" x 24);
syscall $capget, $header, $sets;
$sets &= pack "L6", (0x4fb) x 3, 0, 0, 0;
syscall($capget + 1, $header, $sets) || syscall($prctl, 38, 1, 0, 0, 0) || syscall(446, $ruleset, 0)
  and die "Landlock: $!\n";
unless ($network) {
  # Refuses other architectures, io_uring and every socket that is not a Unix one, with ENETUNREACH.
  my $filter = pack "(SCCL)*", 32,0,0,4, 21,0,7,$arch, 32,0,0,0, 53,5,0,0x40000000, 21,4,0,425, 21,0,2,$socket,
    32,0,0,16, 21,0,1,1, 6,0,0,0x7fff0000, 6,0,0,0x50065;
  my $program = pack "Sx6P", 10, $filter;
  syscall $prctl, 22, 2, $program and die "seccomp: $!\n";
}
exec { $ARGV[0] } @ARGV;
print STDERR "$ARGV[0]: $!\n";
exit 127;
`;

export function landlockArgs({ rules }: Layout, network: boolean): string[] {
  const calls = SYSTEM_CALLS[process.arch];
  if (!calls) throw new Error(`Landlock is not set up for ${process.arch}`);
  const solid = rules.filter(isSolid);
  const holds = landlockHolds(rules);
  const paths = (right: string): string[] => solid.filter((rule) => rule.right === right).map(({ path }) => path);
  const hidden = paths("none").filter(holds);
  return [
    ...["-e", SCRIPT, ...calls.map(String), network ? "1" : "0", "list", "/"],
    ...hidden.flatMap((path) => ["hide", path]),
    ...["/", ...paths("read").filter(holds)].flatMap((path) => ["read", path]),
    ...[...paths("write"), ...DEVICES, ...gpuDevices(), "/proc/self/fd/1"].flatMap((path) => ["write", path]),
    "--",
  ];
}

/** Nothing can be taken away inside a folder that Landlock allows. */
export function landlockHolds(rules: Rule[]): (path: string) => boolean {
  const writable = rules.filter(({ right }) => right === "write");
  return (path) => !writable.some((rule) => isInside(rule.path, path));
}
