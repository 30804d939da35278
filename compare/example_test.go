package compare_test

import (
	"context"
	"fmt"
	"log"
	"time"

	"github.com/etcd-forensics/etcd-forensics/compare"
)

func ExampleMembers() {
	result, err := compare.Members(context.Background(),
		[]string{"../fixtures/data/majority-wrong.tar.zst"}, compare.Options{})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(result.Verdict, result.Suspects, result.Findings[0].Code)
	// Output: diverged [m1 m3] entry-skipped
}

// A test harness can say what is wrong, and why that is certain.
func ExampleMembers_proof() {
	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	defer cancel()
	result, err := compare.Members(ctx, []string{"../fixtures/data/crash-skips-entry-3.5.tar.zst"},
		compare.Options{Limits: compare.Limits{DB: 8 << 30}})
	if err != nil {
		fmt.Println(err)
		return
	}
	for _, m := range result.Members {
		fmt.Println(m.Name, m.WALCheck.Result)
	}
	finding := result.Findings[0]
	fmt.Println(finding.Code, "at entry", finding.Witnesses[0].RaftIndex)
	fmt.Println(finding.Proof)
	// Output:
	// m1 mismatch
	// m2 match
	// m3 match
	// entry-skipped at entry 192
	// It is committed in the logs of m1, m2 and m3. The db of m1 has applied entries up to 352 and lacks this write.
}

func ExampleBackups() {
	result, err := compare.Backups(context.Background(), []string{"../fixtures/data/kubernetes-aged.tar.zst"}, compare.Options{})
	if err != nil {
		log.Fatal(err)
	}
	for _, b := range result.Backups {
		if b.Status == "bad" {
			fmt.Println(b.Name, b.Reason)
		}
	}
	fmt.Println("restore", result.LastGood)
	// Output:
	// snap-6.db lacks a committed write at revision 754
	// snap-8.db lacks a committed write at revision 754
	// restore snap-7.db
}
