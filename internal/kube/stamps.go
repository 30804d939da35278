package kube

import (
	"bytes"
	"encoding/json"
	"strings"
	"time"

	"github.com/etcd-forensics/etcd-forensics/internal/base/wire"
)

// Stamps are the times that an object records of itself. Those that it lacks are zero.
type Stamps struct {
	// Created and Managed are by an API server's clock, and cut to the second. Managed is when Manager, the
	// latest of the field managers, changed its fields. Manager is empty if several did in that second.
	Created, Managed time.Time
	Manager          string
	// DeletionAsked is when the object's deletion began.
	DeletionAsked time.Time
	// Renewed is a Lease's renewTime, by the clock of its Holder.
	Renewed time.Time
	Holder  string
}

// StampsOf is much quicker than Decode. It finds none in a value that is encrypted or no object.
func StampsOf(value []byte) (s Stamps) {
	switch {
	case bytes.HasPrefix(value, []byte(protobufMagic)):
		s.readProtobuf(value[len(protobufMagic):])
	case bytes.HasPrefix(value, []byte(cborMagic)):
		if tree := decodeCBOR(value[len(cborMagic):]); tree != nil {
			text, _ := tree.MarshalJSON()
			s.readJSON(text)
		}
	case bytes.HasPrefix(value, []byte("{")):
		s.readJSON(value)
	}
	return s
}

// Latest is the last of the times by an API server's clock.
func (s *Stamps) Latest() time.Time {
	latest := s.Created
	for _, at := range []time.Time{s.Managed, s.DeletionAsked} {
		if at.After(latest) {
			latest = at
		}
	}
	return latest
}

func (s *Stamps) readProtobuf(envelope []byte) {
	// The numbers of the fields in ObjectMeta, ManagedFieldsEntry and LeaseSpec.
	const created, deleted, grace, managedFields, manager, managedAt, holder, renewed = 8, 9, 10, 17, 1, 4, 1, 4
	object := wire.Find(envelope, 2)
	metadata := wire.Find(object, 1)
	s.Created = timeOf(wire.Find(metadata, created))
	s.setDeletion(timeOf(wire.Find(metadata, deleted)), int64(wire.FindInt(metadata, grace)))
	for fields := wire.Scan(metadata); fields.Next(); {
		if fields.Field == managedFields {
			s.addManager(string(wire.Find(fields.Bytes, manager)), timeOf(wire.Find(fields.Bytes, managedAt)))
		}
	}
	if string(wire.Find(wire.Find(envelope, 1), 2)) == "Lease" {
		spec := wire.Find(object, 2)
		s.Holder, s.Renewed = string(wire.Find(spec, holder)), timeOf(wire.Find(spec, renewed))
	}
}

func timeOf(message []byte) time.Time {
	return plausible(time.Unix(int64(wire.FindInt(message, 1)), int64(int32(wire.FindInt(message, 2)))))
}

// plausible returns zero for a time at which no Kubernetes ran, or that arithmetic could overflow on.
func plausible(at time.Time) time.Time {
	if at.Year() < 2014 || at.Year() > 2200 {
		return time.Time{}
	}
	return at.UTC()
}

func (s *Stamps) readJSON(value []byte) {
	var object struct {
		APIVersion, Kind string
		Metadata         struct {
			CreationTimestamp, DeletionTimestamp time.Time
			DeletionGracePeriodSeconds           int64
			ManagedFields                        []struct {
				Manager string
				Time    time.Time
			}
		}
	}
	if json.Unmarshal(value, &object) != nil || object.APIVersion == "" {
		return
	}
	s.Created = plausible(object.Metadata.CreationTimestamp)
	s.setDeletion(plausible(object.Metadata.DeletionTimestamp), object.Metadata.DeletionGracePeriodSeconds)
	for _, entry := range object.Metadata.ManagedFields {
		s.addManager(entry.Manager, plausible(entry.Time))
	}
	var lease struct {
		Spec struct {
			HolderIdentity string
			RenewTime      time.Time
		}
	}
	isLease := object.Kind == "Lease" && strings.HasPrefix(object.APIVersion, "coordination.k8s.io/")
	if isLease && json.Unmarshal(value, &lease) == nil {
		s.Holder, s.Renewed = lease.Spec.HolderIdentity, plausible(lease.Spec.RenewTime)
	}
}

// setDeletion takes the grace period off, since deletionTimestamp is when that ends.
func (s *Stamps) setDeletion(deadline time.Time, graceSeconds int64) {
	if !deadline.IsZero() {
		s.DeletionAsked = plausible(deadline.Add(-time.Duration(graceSeconds) * time.Second))
	}
}

func (s *Stamps) addManager(name string, at time.Time) {
	if at.After(s.Managed) {
		s.Manager, s.Managed = name, at
	} else if at.Equal(s.Managed) && name != s.Manager {
		s.Manager = ""
	}
}
