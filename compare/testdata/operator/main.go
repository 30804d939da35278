// Command operator is what a backup operator would write: it prints the backup to restore.
package main

import (
	"context"
	"fmt"
	"log"
	"os"

	"github.com/etcd-forensics/etcd-forensics/compare"
)

func main() {
	result, err := compare.Backups(context.Background(), os.Args[1:], compare.Options{})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(result.LastGood)
}
