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
          files: ["!$test", "!**/fixtures/**"]
          deny:
            - {pkg: go.etcd.io/bbolt, desc: it locks and maps files and panics on bad pages}
        readers-get-no-paths:
          files: ["**/bolt/**/*.go", "**/bolt/*.go", "**/wal/*.go", "**/snap/*.go", "**/internal/diagnose/*.go", "!$test"]
          deny:
            - {pkg: os, desc: these packages only ever see an io.ReaderAt}
        # The layers of docs/contributing.md. A rule names one layer's packages, and as its files the
        # folders of all layers that come before it, which must not import them.
        layer-release:
          files: ["**/{wire,readahead,parallel}/*.go", "!$test"]
          deny:
            - {pkg: github.com/etcd-forensics/etcd-forensics/internal/etcd/release, desc: it is a later layer}
        layer-readers:
          files: ["**/{wire,readahead,parallel,release}/*.go", "!$test"]
          deny:
            - {pkg: github.com/etcd-forensics/etcd-forensics/bolt, desc: it is a later layer}
            - {pkg: github.com/etcd-forensics/etcd-forensics/wal, desc: it is a later layer}
            - {pkg: github.com/etcd-forensics/etcd-forensics/snap, desc: it is a later layer}
            - {pkg: github.com/etcd-forensics/etcd-forensics/internal/etcd/boot, desc: it is a later layer}
            - {pkg: github.com/etcd-forensics/etcd-forensics/internal/gardener, desc: it is a later layer}
        layer-request:
          files: ["**/{wire,readahead,parallel,release,bolt,page,wal,snap,boot,gardener}/*.go", "!$test"]
          deny:
            - {pkg: github.com/etcd-forensics/etcd-forensics/internal/etcd/request, desc: it is a later layer}
        layer-display:
          files: ["**/{wire,readahead,parallel,release,bolt,page,wal,snap,boot,gardener,request}/*.go", "!$test"]
          deny:
            - {pkg: github.com/etcd-forensics/etcd-forensics/internal/kube, desc: it is a later layer}
            - {pkg: github.com/etcd-forensics/etcd-forensics/internal/testimony, desc: it is a later layer}
            - {pkg: github.com/etcd-forensics/etcd-forensics/internal/redact, desc: it is a later layer}
            - {pkg: github.com/etcd-forensics/etcd-forensics/internal/output/prose, desc: it is a later layer}
        layer-evidence:
          files: ["**/{wire,readahead,parallel,release,bolt,page,wal,snap,boot,gardener,request,kube,encryption,testimony,redact,prose}/*.go", "!$test"]
          deny:
            - {pkg: github.com/etcd-forensics/etcd-forensics/internal/evidence, desc: it is a later layer}
        layer-histories:
          files: ["**/{wire,readahead,parallel,release,bolt,page,wal,snap,boot,gardener,request,kube,encryption,testimony,redact,prose,evidence}/*.go", "!$test"]
          deny:
            - {pkg: github.com/etcd-forensics/etcd-forensics/internal/member/keyspace, desc: it is a later layer}
            - {pkg: github.com/etcd-forensics/etcd-forensics/internal/member/raftlog, desc: it is a later layer}
        layer-model:
          files: ["**/{wire,readahead,parallel,release,bolt,page,wal,snap,boot,gardener,request,kube,encryption,testimony,redact,prose,evidence,keyspace,raftlog}/*.go", "!$test"]
          deny:
            - {pkg: github.com/etcd-forensics/etcd-forensics/internal/etcd/model, desc: it is a later layer}
        layer-member:
          files: ["**/{wire,readahead,parallel,release,bolt,page,wal,snap,boot,gardener,request,kube,encryption,testimony,redact,prose,evidence,keyspace,raftlog,model}/*.go", "!$test"]
          deny:
            - {pkg: github.com/etcd-forensics/etcd-forensics/internal/member$, desc: it is a later layer}
        layer-load:
          files: ["**/{wire,readahead,parallel,release,bolt,page,wal,snap,boot,gardener,request,kube,encryption,testimony,redact,prose,evidence,keyspace,raftlog,model,member}/*.go", "!$test"]
          deny:
            - {pkg: github.com/etcd-forensics/etcd-forensics/internal/member/load, desc: it is a later layer}
        layer-rewind:
          files: ["**/{wire,readahead,parallel,release,bolt,page,wal,snap,boot,gardener,request,kube,encryption,testimony,redact,prose,evidence,keyspace,raftlog,model,member,load}/*.go", "!$test"]
          deny:
            - {pkg: github.com/etcd-forensics/etcd-forensics/internal/proof/rewind, desc: it is a later layer}
        layer-logcheck:
          files: ["**/{wire,readahead,parallel,release,bolt,page,wal,snap,boot,gardener,request,kube,encryption,testimony,redact,prose,evidence,keyspace,raftlog,model,member,load,rewind}/*.go", "!$test"]
          deny:
            - {pkg: github.com/etcd-forensics/etcd-forensics/internal/proof$, desc: it is a later layer}
            - {pkg: github.com/etcd-forensics/etcd-forensics/internal/proof/logcheck, desc: it is a later layer}
        layer-crosscheck:
          files: ["**/{wire,readahead,parallel,release,bolt,page,wal,snap,boot,gardener,request,kube,encryption,testimony,redact,prose,evidence,keyspace,raftlog,model,member,load,rewind,proof,logcheck}/*.go", "!$test"]
          deny:
            - {pkg: github.com/etcd-forensics/etcd-forensics/internal/proof/crosscheck, desc: it is a later layer}
            - {pkg: github.com/etcd-forensics/etcd-forensics/internal/proof/startup, desc: it is a later layer}
        layer-digest:
          files: ["**/{wire,readahead,parallel,release,bolt,page,wal,snap,boot,gardener,request,kube,encryption,testimony,redact,prose,evidence,keyspace,raftlog,model,member,load,rewind,proof,logcheck,crosscheck,startup}/*.go", "!$test"]
          deny:
            - {pkg: github.com/etcd-forensics/etcd-forensics/internal/digest, desc: it is a later layer}
            - {pkg: github.com/etcd-forensics/etcd-forensics/internal/clock, desc: it is a later layer}
        layer-incident:
          files: ["**/{wire,readahead,parallel,release,bolt,page,wal,snap,boot,gardener,request,kube,encryption,testimony,redact,prose,evidence,keyspace,raftlog,model,member,load,rewind,proof,logcheck,crosscheck,startup,clock,digest}/*.go", "!$test"]
          deny:
            - {pkg: github.com/etcd-forensics/etcd-forensics/internal/incident, desc: it is a later layer}
        layer-query:
          files: ["**/{wire,readahead,parallel,release,bolt,page,wal,snap,boot,gardener,request,kube,encryption,testimony,redact,prose,evidence,keyspace,raftlog,model,member,load,rewind,proof,logcheck,crosscheck,startup,clock,digest,incident}/*.go", "!$test"]
          deny:
            - {pkg: github.com/etcd-forensics/etcd-forensics/internal/query, desc: it is a later layer}
        layer-diagnose:
          files: ["**/{wire,readahead,parallel,release,bolt,page,wal,snap,boot,gardener,request,kube,encryption,testimony,redact,prose,evidence,keyspace,raftlog,model,member,load,rewind,proof,logcheck,crosscheck,startup,clock,digest,incident,query}/*.go", "!$test"]
          deny:
            - {pkg: github.com/etcd-forensics/etcd-forensics/internal/diagnose, desc: it is a later layer}
            - {pkg: github.com/etcd-forensics/etcd-forensics/internal/undelete, desc: it is a later layer}
            - {pkg: github.com/etcd-forensics/etcd-forensics/internal/space, desc: it is a later layer}
        layer-backup:
          files: ["**/{wire,readahead,parallel,release,bolt,page,wal,snap,boot,gardener,request,kube,encryption,testimony,redact,prose,evidence,keyspace,raftlog,model,member,load,rewind,proof,logcheck,crosscheck,startup,clock,digest,incident,query,undelete,space,diagnose}/*.go", "!$test"]
          deny:
            - {pkg: github.com/etcd-forensics/etcd-forensics/internal/backup, desc: it is a later layer}
        layer-recovery:
          files: ["**/{wire,readahead,parallel,release,bolt,page,wal,snap,boot,gardener,request,kube,encryption,testimony,redact,prose,evidence,keyspace,raftlog,model,member,load,rewind,proof,logcheck,crosscheck,startup,clock,digest,incident,query,undelete,space,diagnose,backup}/*.go", "!$test"]
          deny:
            - {pkg: github.com/etcd-forensics/etcd-forensics/internal/recovery, desc: it is a later layer}
        layer-output:
          files: ["**/{wire,readahead,parallel,release,bolt,page,wal,snap,boot,gardener,request,kube,encryption,testimony,redact,prose,evidence,keyspace,raftlog,model,member,load,rewind,proof,logcheck,crosscheck,startup,clock,digest,incident,query,undelete,space,diagnose,backup,recovery,dbfile,distribution}/*.go", "!$test"]
          deny:
            - {pkg: github.com/etcd-forensics/etcd-forensics/internal/output/procedure, desc: it is a later layer}
            - {pkg: github.com/etcd-forensics/etcd-forensics/internal/output/report, desc: it is a later layer}
            - {pkg: github.com/etcd-forensics/etcd-forensics/internal/output/render, desc: it is a later layer}
            - {pkg: github.com/etcd-forensics/etcd-forensics/internal/output/outfile, desc: it is a later layer}
        layer-entry:
          files: ["**/{wire,readahead,parallel,release,bolt,page,wal,snap,boot,gardener,request,kube,encryption,testimony,redact,prose,evidence,keyspace,raftlog,model,member,load,rewind,proof,logcheck,crosscheck,startup,clock,digest,incident,query,undelete,space,diagnose,backup,recovery,dbfile,distribution,procedure,report,render,outfile}/*.go", "!$test"]
          deny:
            - {pkg: github.com/etcd-forensics/etcd-forensics/compare, desc: it is a later layer}
            - {pkg: github.com/etcd-forensics/etcd-forensics/fixtures, desc: it is a later layer}
issues:
  max-same-issues: 0
formatters:
  enable: [gofmt]
