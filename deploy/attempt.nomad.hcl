# Each dispatch is one attempt, and its payload is the spec. See docs/deployment.md.

variable "runner" {
  description = "The runner's path on the clients"
  type        = string
  default     = "/usr/bin/jern-runner"
}

variable "files" {
  description = "The items of the job's Nomad variable that become files, and not variables"
  type        = list(string)
  default     = []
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

      # Nomad writes a file again when its item changes, and the runner reads it again at each use.
      dynamic "template" {
        for_each = var.files
        content {
          destination = "${NOMAD_SECRETS_DIR}/${template.value}"
          perms       = "0400"
          change_mode = "noop"
          data        = "{{ with nomadVar \"nomad/jobs/jern-attempt\" }}{{ index . \"${template.value}\" }}{{ end }}"
        }
      }

      # Each other item is a variable of the runner's. No item reaches the agent unless the spec's `secrets` name it.
      template {
        destination = "${NOMAD_SECRETS_DIR}/credentials.env"
        env         = true
        change_mode = "noop"
        data        = <<-END
          {{ $files := split "," "${join(",", var.files)}" }}
          {{ if in $files "aws-credentials" }}AWS_SHARED_CREDENTIALS_FILE={{ env "NOMAD_SECRETS_DIR" }}/aws-credentials{{ end }}
          {{ with nomadVar "nomad/jobs/jern-attempt" }}{{ range .Tuples }}
          {{ if not (in $files .K) }}{{ .K }}={{ .V | toJSON }}{{ end }}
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
