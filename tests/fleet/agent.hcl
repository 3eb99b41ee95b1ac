# One Nomad server and client, which speak only to each other. The test gives the data folder.
bind_addr            = "127.0.0.1"
disable_update_check = true

advertise {
  http = "127.0.0.1"
  rpc  = "127.0.0.1"
  serf = "127.0.0.1"
}

acl {
  enabled = true
}

consul {
  auto_advertise   = false
  server_auto_join = false
  client_auto_join = false
}

server {
  enabled          = true
  bootstrap_expect = 1
}

client {
  enabled           = true
  servers           = ["127.0.0.1"]
  network_interface = "lo"
  max_kill_timeout  = "90s"

  # Room for four attempts on any machine, so that the rest have to queue.
  cpu_total_compute = 8000
  memory_total_mb   = 16384
  # A full disk is no reason to collect the logs before the test has read them.
  gc_disk_usage_threshold  = 100
  gc_inode_usage_threshold = 100

  # The others ask a cloud's metadata address, Consul, Vault or Docker.
  options = {
    "fingerprint.allowlist" = "arch,cgroup,cpu,host,memory,network,nomad,signal,storage"
    "driver.allowlist"      = "raw_exec"
  }
}

plugin "raw_exec" {
  config {
    enabled = true
  }
}
