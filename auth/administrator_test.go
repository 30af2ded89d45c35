package auth

import "testing"

func TestOnlyNewCommandsSpareTheLastAdministrator(t *testing.T) {
	for _, keep := range []bool{false, true} {
		for _, c := range []Command{
			{PutUser: &HashedUserChange{Name: Guest, Tags: Tags{}, KeepAdministrator: keep}},
			{PutUser: &HashedUserChange{Name: Guest, Password: new(passwordRecord), KeepAdministrator: keep}},
			{DeleteUser: &userRef{Name: Guest, KeepAdministrator: keep}},
		} {
			if _, _, err := InitialState("/").Apply(&c, 1, nil); (err != nil) != keep {
				t.Errorf("%+v %+v: %v", c.PutUser, c.DeleteUser, err)
			}
		}
	}
}
