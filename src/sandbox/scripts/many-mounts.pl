# Makes mounts inside bubblewrap, then runs a command: many-mounts.pl UNSHARE MOUNT CAPGET CWD [RIGHT:PATH]... -- COMMAND...
# Any failure ends it before the command starts. bubblewrap has set no_new_privs, so a dropped right stays dropped.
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
