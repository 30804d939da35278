version: "2"
linters:
  enable: [depguard, errorlint, misspell, unconvert]
  settings:
    depguard:
      rules:
        offline:
          files: ["!$test", "!**/fixtures/**"]
          deny:
            - {pkg: net, desc: the tool never uses the network}
            - {pkg: os/exec, desc: the tool never runs anything}
            - {pkg: go.etcd.io/etcd/server/v3/etcdserver, desc: the model must not share etcd's apply code}
            - {pkg: go.etcd.io/etcd/server/v3/storage/mvcc, desc: the model must not share etcd's apply code}
            - {pkg: go.etcd.io/etcd/server/v3/storage/backend, desc: it opens files for writing}
        evidence-is-not-opened-with-bbolt:
          files: ["!$test", "!**/fixtures/**", "!**/internal/recovery/**"]
          deny:
            - {pkg: go.etcd.io/bbolt, desc: it locks and maps files and panics on bad pages}
        readers-get-no-paths:
          files: ["**/bolt/**/*.go", "**/bolt/*.go", "**/wal/*.go", "**/snap/*.go", "**/internal/diagnose/*.go", "!$test"]
          deny:
            - {pkg: os, desc: these packages only ever see an io.ReaderAt}
issues:
  max-same-issues: 0
formatters:
  enable: [gofmt]
