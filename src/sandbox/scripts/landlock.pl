# Runs a command under Landlock and seccomp: landlock.pl ARCH NETWORK SUPERVISED [RIGHT PATH]... -- COMMAND...
# NETWORK is "open", "list" or "none". RIGHT is "list", "read", "write" or "hide".
#
# Landlock knows neither addresses nor socket files. So with SUPERVISED this process stays outside the sandbox as the
# command's parent, and answers its connect() and listen() calls by seccomp's user notification. Under "list" it asks
# minicoder about each connection; supervisor.ts is the other end.
#
# It loads no module, since each would add milliseconds to every command. Hence the numbers.
use strict;

my ($arch, $network, $supervised) = splice @ARGV, 0, 3;
my ($gateway_port, $gateway_secret) = split " ", delete $ENV{MINICODER_GATEWAY} // "";

my %call = (
  pidfd_open => 434, pidfd_getfd => 438, io_uring_setup => 425, create_ruleset => 444, add_rule => 445, restrict => 446,
  $arch eq "x64"
  ? (audit_arch => 0xc000003e, prctl => 157, capget => 125, capset => 126, seccomp => 317, clone => 56, ppoll => 271,
     sigprocmask => 14, signalfd => 289, socket => 41, connect => 42, listen => 50, sendto => 44, sendmsg => 46,
     sendmmsg => 307)
  : (audit_arch => 0xc00000b7, prctl => 167, capget => 90, capset => 91, seccomp => 277, clone => 220, ppoll => 73,
     sigprocmask => 135, signalfd => 74, socket => 198, connect => 203, listen => 201, sendto => 206, sendmsg => 211,
     sendmmsg => 269),
);
my ($AF_UNIX, $AF_INET, $AF_INET6, $AF_NETLINK, $SOCK_STREAM, $SOCK_DGRAM, $TCP, $UDP) = (1, 2, 10, 16, 1, 2, 6, 17);
my ($EPERM, $EACCES, $EINVAL, $EPROTONOSUPPORT, $EOPNOTSUPP, $ENETUNREACH) = (1, 13, 22, 93, 95, 101);
my ($O_PATH, $O_CLOEXEC, $O_NONBLOCK) = (010000000, 02000000, 04000);
my ($NOTIF_RECV, $NOTIF_SEND, $NOTIF_ID_VALID, $NOTIF_ADDFD) = (0xc0502100, 0xc0182101, 0x40082102, 0x40182103);

# Files

my $abi = syscall $call{create_ruleset}, 0, 0, 1;
die "this kernel has no Landlock, or one older than Linux 5.19\n" if $abi < 2;
# All file rights; from version 3 also truncating, from 9 connecting to sockets.
# Truncating is covered from ABI 3, and socket files from ABI 9. Before that, a datagram to one such as /dev/log passes.
my $all = 0x3fff | ($abi >= 3) << 14 | ($abi >= 9) << 16;
my %rights = (list => 8, read => 13, write => $all & ~0x840);
# From version 6, signals and abstract sockets stay inside too.
my $attributes = pack "QQQ", $all, 0, $abi >= 6 ? 3 : 0;
my $ruleset = syscall $call{create_ruleset}, $attributes, 24, 0;
die "Landlock: $!\n" if $ruleset < 0;

# Landlock can only allow, so a path is hidden by allowing everything beside it.
my (%hidden, %above, @writable);
sub allow {
  my ($kind, $path) = @_;
  return if $kind eq "read" && $hidden{$path};
  if ($kind eq "read" && $above{$path}) {
    opendir my $folder, $path or return;
    $path =~ s,/$,,;
    allow($kind, $_) for grep { !-l } map { "$path/$_" } grep { $_ ne "." && $_ ne ".." } readdir $folder;
    return;
  }
  sysopen my $file, $path, $O_PATH or return;
  my $rule = pack "Ql", $rights{$kind} & (-d $file ? $all : 0x14007), fileno $file;
  syscall $call{add_rule}, $ruleset, 1, $rule, 0;
}
while ((my $kind = shift) ne "--") {
  my $path = shift;
  # The sockets in these folders are the command's own. It shares /dev/shm with the user.
  push @writable, $path =~ s,/?\z,/,r if $kind eq "write" && $path ne "/dev/shm";
  if ($kind ne "hide") { allow($kind, $path); next }
  $hidden{$path} = 1;
  $above{$path || "/"} = 1 while $path =~ s,/[^/]*\z,,;
}

# The seccomp filter, in classic BPF. Each block that a test guards ends in a return.

sub load { pack "SCCL", 0x20, 0, 0, shift }
sub argument { load(16 + 8 * shift) }
sub jump { my ($code, $value, @block) = @_; pack("SCCL", $code, 0, scalar @block, $value), @block }
sub when_equal { jump(0x15, @_) }
sub when_bits { jump(0x45, @_) }
sub verdict { pack "SCCL", 6, 0, 0, shift }
sub refuse { verdict(0x50000 | shift) }

sub filter {
  my ($pass, $notify) = (verdict(0x7fff0000), verdict(0x7fc00000));
  my ($X32_CALL, $NEW_LISTENER, $MSG_FASTOPEN) = (0x40000000, 8, 0x20000000);
  my @rules;
  if ($supervised) {
    push @rules, map { when_equal($call{$_}, $notify) } qw(connect listen);
    # If this process died, a listener of the command's own would get its calls.
    push @rules, when_equal($call{seccomp}, argument(1), when_bits($NEW_LISTENER, refuse($EPERM)), $pass);
  }
  if ($network eq "list") {
    # TCP Fast Open connects without connect().
    my %flags_at = (sendto => 3, sendmsg => 2, sendmmsg => 3);
    push @rules, when_equal($call{$_}, argument($flags_at{$_}), when_bits($MSG_FASTOPEN, refuse($EOPNOTSUPP)), $pass)
      for keys %flags_at;
    my @inet = (argument(1), when_bits($SOCK_DGRAM, $notify), when_bits(0xc, refuse($EPROTONOSUPPORT)),
      argument(2), when_equal(0, $pass), when_equal($TCP, $pass), refuse($EPROTONOSUPPORT));
    push @rules, when_equal($call{socket}, argument(0), map({ when_equal($_, $pass) } $AF_UNIX, $AF_NETLINK),
      map({ when_equal($_, @inet) } $AF_INET, $AF_INET6), refuse($ENETUNREACH));
  } elsif ($network eq "none") {
    push @rules, when_equal($call{socket}, argument(0), when_equal($AF_UNIX, $pass), refuse($ENETUNREACH));
  }
  # io_uring, and the calls of another architecture, would get past these rules.
  my @native = (load(0), when_bits($X32_CALL, refuse($EPERM)), when_equal($call{io_uring_setup}, refuse($EPERM)));
  return load(4), when_equal($call{audit_arch}, @native, @rules, $pass), refuse($EPERM);
}

sub run_command {
  my $NO_NEW_PRIVS = 38;
  syscall($call{prctl}, $NO_NEW_PRIVS, 1, 0, 0, 0) || syscall($call{restrict}, $ruleset, 0) and die "Landlock: $!\n";
  if ($supervised || $network ne "open") {
    my $code = join "", filter();
    my $program = pack "Sx6P", length($code) / 8, $code;
    # NEW_LISTENER, and WAIT_KILLABLE_RECV so that a signal does not restart a call that is being answered.
    syscall($call{seccomp}, 1, $supervised ? 8 | 32 : 0, $program) < 0 and die "seccomp: $!\n";
  }
  exec { $ARGV[0] } @ARGV or print STDERR "$ARGV[0]: $!\n";
  exit 127;
}

# Root keeps only what it needs to work on other users' files.
my ($header, $capabilities) = (pack("Li", 0x20080522, 0), "\0" x 24);
syscall $call{capget}, $header, $capabilities;
$capabilities &= pack "L6", (0x4fb) x 3, 0, 0, 0;
syscall $call{capset}, $header, $capabilities and die "capset: $!\n";
run_command() unless $supervised;

# The supervisor

# Yama lets only an ancestor read a process's memory, so orphans must stay below this process.
my ($SET_CHILD_SUBREAPER, $CLONE_FILES, $CLONE_VFORK, $SIGCHLD) = (36, 0x400, 0x4000, 17);
syscall $call{prctl}, $SET_CHILD_SUBREAPER, 1, 0, 0, 0;
# The two share their descriptors until the child's exec, which leaves its listener here.
my $command = syscall $call{clone}, $CLONE_FILES | $CLONE_VFORK | $SIGCHLD, 0, 0, 0, 0;
die "clone: $!\n" if $command < 0;
run_command() if $command == 0;

$0 = "minicoder-sandbox";
my ($all_signals, $child_signal) = (pack("q", -1), pack("Q", 1 << $SIGCHLD - 1));
syscall $call{sigprocmask}, 0, $all_signals, 0, 8;
my $exits = handle(syscall $call{signalfd}, -1, $child_signal, 8, $O_NONBLOCK);
opendir my $descriptors, "/proc/self/fd" or die "/proc: $!\n";
my ($listener) = map { handle($_) } grep { readlink("/proc/self/fd/$_") =~ /seccomp/ } readdir $descriptors;
# A pipe must close when the command closes it.
open $_, "+<", "/dev/null" for *STDIN, *STDOUT;

# Docker refuses pidfd_getfd. Then a call is checked and goes on in the caller, where another thread could change it.
my $can_borrow = defined borrow($$, 0);
# The inodes of the command's listening and UDP sockets, and the ids of the processes that are answering a connect().
my (%listening, %udp, %answering);

sub handle { my ($fd) = @_; $fd >= 0 && open(my $handle, "+<&=", $fd) or return undef; $handle }
sub slurp { open my $file, "<", shift or return ""; local $/; <$file> // "" }

# Gives another process's open file.
sub borrow {
  my ($pid, $fd) = @_;
  my $process = handle(syscall $call{pidfd_open}, $pid + 0, 0) or return undef;
  return handle(syscall $call{pidfd_getfd}, fileno $process, $fd, 0);
}

# Ends a call with that errno, or with success for 0. Without one the call goes on in the caller.
sub answer {
  my ($id, $errno) = @_;
  my $response = pack "QqlL", $id, 0, -($errno // 0), !defined $errno;
  ioctl $listener, $NOTIF_SEND, $response;
}

# Gives minicoder's answer, an errno.
sub ask_gateway {
  socket my $gateway, $AF_INET, $SOCK_STREAM, 0 or return $ENETUNREACH;
  connect $gateway, pack("SnC4x8", $AF_INET, $gateway_port, 127, 0, 0, 1) or return $ENETUNREACH;
  syswrite $gateway, join(" ", $gateway_secret, @_) . "\n";
  return <$gateway> // $ENETUNREACH;
}

# The inodes of the TCP sockets that listen on a port, by sock_diag. /proc/net/tcp would take milliseconds.
sub find_listeners {
  my ($port) = @_;
  my ($SOCK_DIAG, $BY_FAMILY, $DUMP_REQUEST, $STATE_LISTEN, @inodes) = (4, 20, 0x301, 1 << 10);
  socket my $netlink, $AF_NETLINK, $SOCK_DGRAM, $SOCK_DIAG or return "unknown";
  FAMILY: for my $family ($AF_INET, $AF_INET6) {
    syswrite $netlink, pack "LSSx8 CCx2L nx46", 72, $BY_FAMILY, $DUMP_REQUEST, $family, $TCP, $STATE_LISTEN, $port;
    while (sysread $netlink, my $messages, 65536) {
      while (my ($length, $type) = unpack "LS", $messages) {
        my $message = substr $messages, 0, $length, "";
        if ($type == $BY_FAMILY) { push @inodes, unpack "x84L", $message; next }
        # The last message holds an errno.
        return "unknown" if unpack "x16l", $message;
        next FAMILY;
      }
    }
  }
  return @inodes;
}

# Java fails without UDP sockets, so it gets one that cannot send.
sub on_udp_socket {
  my ($id, $family, $type, $protocol) = @_;
  return answer($id, $EPROTONOSUPPORT) if ($type & 0xf) != $SOCK_DGRAM || ($protocol && $protocol != $UDP);
  socket my $socket, $family, $type, 0 or return answer($id, $! + 0);
  shutdown $socket, 1;
  $udp{(stat $socket)[1]} = 1;
  my $ADDFD_SEND = 2;
  my $request = pack "QLLLL", $id, $ADDFD_SEND, fileno $socket, 0, $type & $O_CLOEXEC;
  ioctl $listener, $NOTIF_ADDFD, $request or answer($id, $! + 0);
}

sub on_listen {
  my ($id, $socket, $inode) = @_;
  $listening{$inode} = 1;
  return answer($id) if $network ne "list";
  ask_gateway("listen", $inode);
  # As under bubblewrap, other machines cannot reach the server.
  my ($SOL_SOCKET, $SO_BINDTODEVICE) = (1, 25);
  setsockopt $socket, $SOL_SOCKET, $SO_BINDTODEVICE, "lo" if $socket;
  answer($id);
}

# Gives an errno, or 0 and the address to use. A file is pinned by a descriptor, so that no link can be swapped in.
sub check_unix {
  my ($thread, $address) = @_;
  my $path = substr $address, 2;
  if ($path =~ s/^\0//) {
    my $name = "\@$path" =~ tr/\0/@/r;
    my @inodes = slurp("/proc/net/unix") =~ /^(?:\S+ ){3}00010000 \S+ \S+ +(\d+) \Q$name\E$/mg;
    return @inodes && !grep({ !$listening{$_} } @inodes) ? (0, $address) : $EACCES;
  }
  $path =~ s/\0.*//s;
  $path =~ s,^(?!/),/proc/self/cwd/,;
  $path =~ s,^/proc/self/,/proc/$thread/,;
  sysopen my $file, $path, $O_PATH or return $! + 0;
  my $pinned = "/proc/self/fd/" . fileno $file;
  my $real = readlink $pinned;
  return 0, pack("SZ*", $AF_UNIX, $pinned), $file if grep { index("$real/", $_) == 0 } @writable;
  return $EACCES;
}

sub check_inet {
  my ($family, $address, $inode) = @_;
  my ($port, @parts) = unpack $family == $AF_INET ? "x2nC4" : "x2nx4n8", $address . "\0" x 24;
  my $host = $family == $AF_INET ? join(".", @parts) : join(":", map { sprintf "%x", $_ } @parts);
  return ask_gateway("udp", $inode, $host, $port) if $udp{$inode};
  return ask_gateway("tcp", $inode, $host, $port, find_listeners($port));
}

sub on_connect {
  my ($id, $socket, $inode, $thread, $pointer, $length) = @_;
  return answer($id, $EINVAL) if $length < 2 || $length > 128;
  sysopen my $memory, "/proc/$thread/mem", 0 or return answer($id, $EACCES);
  my ($address, $packed_id) = ("", pack "Q", $id);
  sysseek $memory, $pointer, 0 and sysread($memory, $address, $length) == $length or return answer($id, $EINVAL);
  # The caller still waits, so its id has not passed to another process.
  ioctl $listener, $NOTIF_ID_VALID, $packed_id or return;

  my ($family, $errno, $pin) = (unpack("S", $address), 0);
  ($errno, $address, $pin) = check_unix($thread, $address) if $family == $AF_UNIX;
  return answer($id, $errno) if $errno;
  # The rest can wait long, for the user or for the other end, while more calls come in.
  my $pid = fork // return answer($id, $! + 0);
  return $answering{$pid} = 1 if $pid;
  $errno = check_inet($family, $address, $inode) if $network eq "list" && grep { $family == $_ } $AF_INET, $AF_INET6;
  answer($id, $errno != 0 ? $errno : !$socket ? undef : connect($socket, $address) ? 0 : $! + 0);
  exit;
}

sub on_call {
  my $notification = "\0" x 80;
  ioctl $listener, $NOTIF_RECV, $notification or return;
  my ($id, $thread, $number, @arguments) = unpack "QLx4lx12Q3", $notification;
  my ($first, $second, $third) = map { $_ & 0xffffffff } @arguments;
  return on_udp_socket($id, $first, $second, $third) if $number == $call{socket};

  my ($pid) = slurp("/proc/$thread/status") =~ /^Tgid:\s*(\d+)/m;
  my $socket = $can_borrow ? borrow($pid, $first) : undef;
  my $inode = (stat($socket // "/proc/$thread/fd/$first"))[1] // 0;
  return on_listen($id, $socket, $inode) if $number == $call{listen};
  return answer($id, $EACCES) if $can_borrow && !$socket;
  on_connect($id, $socket, $inode, $thread, $arguments[1], $third);
}

my ($WNOHANG, $POLLIN) = (1, 1);
while (1) {
  while ((my $pid = waitpid -1, $WNOHANG) > 0) {
    delete $answering{$pid};
    next if $pid != $command;
    my $status = $? & 127 ? 128 + ($? & 127) : $? >> 8;
    kill "KILL", keys %answering;
    waitpid $_, 0 for keys %answering;
    exit $status;
  }
  my $polled = pack "(lss)2", map { ($_ ? fileno $_ : -1, $POLLIN, 0) } $listener, $exits;
  syscall $call{ppoll}, $polled, 2, 0, 0, 0;
  sysread $exits, my $signals, 1024;
  on_call() if unpack("x6s", $polled) & $POLLIN;
}
