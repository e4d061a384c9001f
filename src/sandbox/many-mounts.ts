// bubblewrap reads the whole mount table again for each mount, so a thousand files under a deny rule would cost every
// command many seconds. This script makes those mounts inside the finished sandbox, at one or two system calls each.
import type { Rule } from "./layout.js";

/** Per architecture: the numbers of unshare, mount and capget. */
const SYSTEM_CALLS: Record<string, number[]> = { x64: [272, 165, 125], arm64: [97, 40, 90] };

/** Any failure ends it before the command starts. bubblewrap has set no_new_privs, so a dropped right stays dropped. */
const SCRIPT = String.raw`
my ($unshare, $mount, $capget) = map { $_ + 0 } splice @ARGV, 0, 3;
my $cwd = shift;
my ($null, $tmpfs, $locked) = ("/dev/null", "tmpfs", pack "Q4", 7, 0, 0, 0);
syscall $unshare, 0x20000 and die "unshare: $!\n";
while ((my $entry = shift) ne "--") {
  my ($right, $path) = split /:/, $entry, 2;
  next unless -e $path;
  my $failed = $right ne "none" ? syscall($mount, $path, $path, 0, 0x5000, 0)
    : -d _ ? syscall($mount, $tmpfs, $path, $tmpfs, 0, 0)
    : syscall($mount, $null, $path, 0, 0x1000, 0);
  # mount_setattr: read-only, with no devices, all the way down.
  $failed ||= syscall 442, -100, $path, 0x8000, $locked, 32 if $right ne "write";
  die "cannot protect $path: $!\n" if $failed;
}
# The old work dir may lie under one of the new mounts.
chdir $cwd or die "$cwd: $!\n";
my ($header, $sets) = (pack("Li", 0x20080522, 0), "\0" x 24);
syscall $capget, $header, $sets;
$sets &= pack "L6", (~(1 << 21) & 0xffffffff) x 3, 0, 0, 0;
syscall $capget + 1, $header, $sets and die "capset: $!\n";
exec { $ARGV[0] } @ARGV;
die "$ARGV[0]: $!\n";
`;

/** The end of bubblewrap's arguments, from its last option on. A "write" among the rules only pins its folder. */
export function manyMountsArgs(perl: string, rules: Rule[], cwd: string): string[] {
  const calls = SYSTEM_CALLS[process.arch];
  if (!calls) throw new Error(`mounting is not set up for ${process.arch}`);
  const entries = rules.map(({ right, path }) => `${right}:${path}`);
  return ["--cap-add", "CAP_SYS_ADMIN", "--", perl, "-e", SCRIPT, ...calls.map(String), cwd, ...entries, "--"];
}
