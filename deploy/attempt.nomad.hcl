# Each dispatch is one attempt, and its payload is the spec. See docs/deployment.md.

variable "runner" {
  description = "The runner's path on the clients"
  type        = string
  default     = "/usr/bin/jern-runner"
}

job "jern-attempt" {
  type = "batch"

  parameterized {
    payload = "required"
  }

  constraint {
    attribute = "${attr.kernel.name}"
    value     = "linux"
  }

  group "attempt" {
    # A failure is an outcome, with a receipt. Whether to try again is for whoever reads that.
    restart {
      attempts = 0
      mode     = "fail"
    }
    reschedule {
      attempts  = 0
      unlimited = false
    }

    task "runner" {
      # The runner makes its own namespaces, which the exec driver leaves it no privilege to do.
      driver = "raw_exec"

      config {
        command = var.runner
        args = [
          "run", "--json",
          "--spec", "${NOMAD_TASK_DIR}/spec.json",
          "--out", "${NOMAD_TASK_DIR}/out",
        ]
      }

      dispatch_payload {
        file = "spec.json"
      }

      env {
        JERN_LOG_FORMAT = "json"
        # The private copy goes with the allocation, even if the runner is killed.
        TMPDIR = "${NOMAD_ALLOC_DIR}/tmp"
      }

      # Each item of the job's Nomad variable is a variable of the runner's. None reaches the agent unless
      # the spec's `secrets` name it.
      template {
        destination = "${NOMAD_SECRETS_DIR}/credentials.env"
        env         = true
        change_mode = "noop"
        data        = <<-END
          {{ with nomadVar "nomad/jobs/jern-attempt" }}{{ range .Tuples }}
          {{ .K }}={{ .V | toJSON }}
          {{ end }}{{ end }}
        END
      }

      # limits.grace_s, 60 unless the spec says otherwise, and 30 s to clear up. A client cuts this to its
      # max_kill_timeout, which is 30 s unless raised.
      kill_signal  = "SIGTERM"
      kill_timeout = "90s"

      resources {
        cpu    = 2000
        memory = 4096
      }
    }
  }
}
