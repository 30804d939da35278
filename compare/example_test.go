package compare_test

import (
	"context"
	"fmt"
	"log"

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
