# The body of a function `pnpm` that commands get. pnpm notes its store in node_modules and refuses to change packages
# with any other, so for the length of such a change the note names the store that commands have.
# It avoids ${text/a/b}, whose quoting differs between bash 3.2 and 5.2.
set +eu
[[ " $* " =~ " "(add|i|install|remove|rm|uninstall|update|up|dedupe|prune|rebuild|dlx|create)" " ]] || exec pnpm "$@"
own=$PNPM_HOME/store usual=${MINICODER_USUAL_PNPM_HOME%/}/store root=$PWD
until [[ ! $root || -e $root/pnpm-lock.yaml || -e $root/pnpm-workspace.yaml ]]; do root=${root%/*}; done
note=${root:-$PWD}/node_modules/.modules.yaml
[[ $(grep -s '^ *"*storeDir' "$note") =~ (/.*)/v[0-9]+ ]] && usual=${BASH_REMATCH[1]}
swap() {
  from=$1/v to=$2/v
  [[ $from != "$to" && -w $note ]] && text=$(<"$note") && [[ $text == *"$from"* ]] || return
  printf '%s\n' "${text%%"$from"*}$to${text#*"$from"}" >"$note"
}
trap 'swap "$own" "$usual"' EXIT
swap "$usual" "$own"
npm_config_store_dir=$own pnpm_config_store_dir=$own command pnpm "$@"
