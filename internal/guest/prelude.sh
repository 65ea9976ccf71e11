# Sourced by each new shell, with the path of the state file as $1.
#
# Models end cells with `exit` and `set -e`, and an interrupt has to unwind the
# shell too. So a shell that exits saves its directory, variables and functions,
# and the next one starts from them. Shell options are not carried over.

__cubby_state=$1

__cubby_state_text() {
  local - __cubby_name IFS=$'\n'
  set +eux
  for __cubby_name in $(compgen -v); do
    case $__cubby_name in
      __cubby_* | BASH* | COMP_WORDBREAKS | DIRSTACK | EPOCH* | EUID | FUNCNAME | GROUPS | HISTCMD | IFS) ;;
      LINENO | PIPESTATUS | PPID | PWD | RANDOM | SECONDS | SHELLOPTS | SHLVL | SRANDOM | UID | _) ;;
      *) declare -p "$__cubby_name" ;;
    esac
  done
  declare -f
  umask -p
  printf 'cd -- %q\n' "$PWD"
}

__cubby_save() {
  [[ $BASHPID != "$$" ]] || __cubby_state_text >|"$__cubby_state"
} 2>/dev/null

if [[ -s $__cubby_state ]]; then
  . "$__cubby_state" </dev/null >/dev/null 2>&1
  : >"$__cubby_state"
fi

# A cell may take the EXIT trap for itself, so each usual way out saves too.
exit() {
  { local __cubby_status=$? && __cubby_save; } 2>/dev/null
  builtin exit "${1-$__cubby_status}"
}
trap '{ __cubby_save; } 2>/dev/null' EXIT
trap '{ [[ $- != *e* ]] || __cubby_save; } 2>/dev/null' ERR
trap 'exit 130' INT
