package guest

import (
	"maps"
	"slices"
	"strconv"
)

// pythonPath makes `sandbox` and `servers` importable in every Python process.
const pythonPath = "/opt/cubby/python:/mnt"

// sessionEnv returns the session's own variables.
//
// Callers hold cellMu.
func (g *guest) sessionEnv() map[string]string {
	env := map[string]string{}
	maps.Copy(env, g.settings.Env)
	if own, ok := env["PYTHONPATH"]; ok {
		env["PYTHONPATH"] = pythonPath + ":" + own
	}
	return env
}

// environment returns what a new interpreter starts with.
//
// Callers hold cellMu.
func (g *guest) environment() []string {
	threads := strconv.Itoa(g.threads)
	env := map[string]string{
		"PATH":    "/usr/local/bin:/usr/bin:/bin:/home/user/.local/bin",
		"HOME":    "/home/user",
		"PWD":     workspace,
		"USER":    "user",
		"LOGNAME": "user",
		"SHELL":   "/bin/bash",
		"LANG":    "C.UTF-8",
		"TERM":    "dumb",
		"PAGER":   "cat",

		// Home is the workspace; caches there would be reported as the code's own files.
		"XDG_CACHE_HOME":          "/tmp/.cache",
		"IPYTHONDIR":              "/tmp/.ipython",
		"MPLCONFIGDIR":            "/var/cache/matplotlib",
		"PYTHONDONTWRITEBYTECODE": "1",

		"PYTHONPATH": pythonPath,
		// A script that is killed at its deadline must not take its output with it.
		"PYTHONUNBUFFERED": "1",
		// With no network, pip's retries would only run down the clock.
		"PIP_RETRIES":                   "0",
		"PIP_DISABLE_PIP_VERSION_CHECK": "1",

		// These libraries would size their pools from the host's cores.
		"OMP_NUM_THREADS":      threads,
		"OPENBLAS_NUM_THREADS": threads,
		"LOKY_MAX_CPU_COUNT":   threads,
		// Arrow's default allocator keeps a thread that wakes an idle sandbox.
		"JE_ARROW_MALLOC_CONF": "background_thread:false",
	}
	maps.Copy(env, g.sessionEnv())
	var list []string
	for _, name := range slices.Sorted(maps.Keys(env)) {
		list = append(list, name+"="+env[name])
	}
	return list
}
