# Stands in for perl, and runs minicoder's landlock.pl as on a machine that can do less: lesser-kernel.pl REFUSED -e SCRIPT ...
# Landlock is held to ABI 4, as on Ubuntu 24.04. REFUSED is "nothing", "pidfd_getfd" as in Docker, or "listener" as where
# the system has a seccomp supervisor of its own.
use strict;

my $refused = shift;
if ($ARGV[1] =~ /create_ruleset/) {
  $ARGV[1] =~ s/my \$abi = .*;/my \$abi = 4;/ or die "the script no longer asks for the ABI in that way\n";
  my ($prctl, $seccomp) = `uname -m` =~ /x86/ ? (157, 317) : (167, 277);
  my ($load_call, $pass, $refuse) = ([0x20, 0, 0, 0], [6, 0, 0, 0x7fff0000], [6, 0, 0, 0x50001]);
  my %filters = (
    nothing => [$pass],
    pidfd_getfd => [$load_call, [0x15, 0, 1, 438], $refuse, $pass],
    listener => [$load_call, [0x15, 0, 3, $seccomp], [0x20, 0, 0, 24], [0x45, 0, 1, 8], $refuse, $pass],
  );
  my $code = pack "(SCCL)*", map { @$_ } @{ $filters{$refused} };
  my $program = pack "Sx6P", length($code) / 8, $code;
  syscall($prctl, 38, 1, 0, 0, 0) || syscall($seccomp, 1, 0, $program) and die "seccomp: $!\n";
}
exec $^X, @ARGV;
